/** The array's answer to what it won't do. */
export class Refusal extends Error {
  readonly status: number;
  constructor(message: string, status = 500) {
    super(message);
    this.status = status;
  }
}

export function found<T>(value: T | undefined, what: string): T {
  if (value === undefined) throw new Refusal(`Could not find ${what}`, 404);
  return value;
}

/** The rule for a new storage group's, host's or masking view's name. */
export function requireFreeName(name: string, taken: Map<string, unknown>): void {
  if (!/^[A-Za-z0-9][\w-]{0,63}$/.test(name)) throw new Refusal(`${name} is not a valid name`, 400);
  const same = [...taken.keys()].find((other) => other.toLowerCase() === name.toLowerCase());
  if (same) throw new Refusal(`${same} already exists`, 409);
}
