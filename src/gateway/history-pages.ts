// A history's page token says where in the database to read, whichever workflow the request names.
import type { Caller, Fields } from './rules.ts';

export function openPageToken({ nextPageToken }: Fields, { tokens }: Caller): Uint8Array | undefined {
  return nextPageToken instanceof Uint8Array ? tokens.open('page', nextPageToken) : undefined;
}

export function sealPageToken(reply: { nextPageToken?: Uint8Array }, { tokens }: Caller): void {
  reply.nextPageToken = tokens.seal('page', reply.nextPageToken);
}
