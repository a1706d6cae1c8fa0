import { vi } from 'vitest';

/** Tries until `check` stops throwing. The limit is for a busy machine, on which one of Nova's operations takes minutes. */
export const until = <T>(check: () => T | Promise<T>) => vi.waitFor(check, { timeout: 300_000, interval: 700 });
