export const LATE = Symbol('late');

/** Gives the call's result, or LATE after `ms`. The call itself is not cancelled. */
export async function within<T>(ms: number, call: Promise<T>): Promise<T | typeof LATE> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<typeof LATE>((resolve) => {
    timer = setTimeout(resolve, ms, LATE);
  });
  try {
    return await Promise.race([call, late]);
  } finally {
    clearTimeout(timer);
  }
}
