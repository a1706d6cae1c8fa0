import type { ZodType } from 'zod';

/** The caller's mistake, found before anything was changed. Exit code 2. */
export class InputError extends Error {
  override name = 'InputError';
}

/** Something unmoor depends on did not answer. The message names it; a request may or may not have arrived. */
export class UnavailableError extends Error {
  override name = 'UnavailableError';
}

/** A well-formed request that would be unsafe to carry out. Exit code 4. */
export class RefusedError extends Error {
  override name = 'RefusedError';
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The errno name of a failed system call, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}

/** Parses `value`, or throws an InputError that names `source` and the fields at fault, but never their values. */
export function validate<T>(schema: ZodType<T>, value: unknown, source: string): T {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues.slice(0, 5).map(({ path, message }) => {
    const field = path.map((key) => (typeof key === 'number' ? `[${key}]` : `.${String(key)}`)).join('');
    return field ? `${field.replace(/^\./, '')}: ${message}` : message;
  });
  throw new InputError(`${source}: ${faults.join('; ')}`);
}
