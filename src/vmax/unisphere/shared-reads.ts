/** Shares one read among all the callers for whom it is recent enough. */
export class SharedReads<T> {
  readonly #latest = new Map<string, { startedAt: number; result: Promise<T> }>();
  readonly #keepMs: number;

  constructor(keepMs: number) {
    this.#keepMs = keepMs;
  }

  /** Gives the result of a read that started after `notBefore`. */
  read(key: string, notBefore: number, read: () => Promise<T>): Promise<T> {
    const known = this.#latest.get(key);
    if (known && known.startedAt > notBefore) return known.result;
    const entry = { startedAt: Date.now(), result: read() };
    this.#latest.set(key, entry);
    const forget = (): void => {
      if (this.#latest.get(key) === entry) this.#latest.delete(key);
    };
    entry.result.then(() => setTimeout(forget, this.#keepMs).unref(), forget);
    return entry.result;
  }
}
