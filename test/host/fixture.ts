// Tests that each get a plain host of their own.
import { test as base } from 'vitest';
import { type PlainHost, plainHost } from '../support/plain-host.ts';

/** For tests that must not run beside one another. */
export const serialTest = base.extend<{ site: PlainHost }>({
  site: async ({ task: _ }, use) => {
    const site = await plainHost();
    await use(site);
    await site.close();
  },
});

export const test = serialTest.concurrent;

export const blockedBy = (code: string) => [{ state: 'blocked', blocker: { code } }];
export const refusedAs = (code: string) => [{ state: 'refused', blocker: { code } }];
