// Tests that each get a plain host of their own.
import { test as base } from 'vitest';
import { type PlainHost, plainHost } from '../support/plain-host.ts';

export const test = base.extend<{ site: PlainHost }>({
  site: async ({ task: _ }, use) => {
    const site = await plainHost();
    await use(site);
    await site.close();
  },
}).concurrent;

export const blockedBy = (code: string) => [{ state: 'blocked', blocker: { code } }];
export const refusedAs = (code: string) => [{ state: 'refused', blocker: { code } }];
