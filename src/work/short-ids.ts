// Eight characters stand for a volume or an instance, as long as `unmoor status` lists it.
import type { Client } from '@temporalio/client';
import { InputError } from '../util/errors.ts';
import { canonicalName, findWork } from './find-work.ts';
import { readOwed } from './owed.ts';

const UUID = /^[0-9a-f]{8}-/;
const SHORT_ID = /^[0-9a-f]{8}$/;

/** An array's WWIDs all begin alike, so theirs is the end. Any other name stays whole. */
export function shortId(name: string): string {
  const short = UUID.test(name) ? name.slice(0, 8) : name.slice(-8);
  return SHORT_ID.test(short) ? short : name;
}

/** A command's WHAT, with a short id replaced by the one name that it stands for. */
export async function fullName(client: Client, what: string, host?: string): Promise<string> {
  const short = what.trim().toLowerCase();
  if (!SHORT_ID.test(short)) return canonicalName(what);
  const [works, { owed }] = await Promise.all([findWork(client, { host, openOnly: true }), readOwed(client, host)]);
  const names = [
    ...works.flatMap(({ instance, items }) => [instance, ...items.map(({ subject }) => subject)]),
    ...owed.flatMap(({ instance, subject }) => [instance, subject]),
  ];
  const [match, ...others] = new Set(names.filter((name) => name && shortId(name) === short));
  if (!match) throw new InputError(`nothing that "unmoor status" lists has the id ${short}. Give the whole id`);
  if (others.length > 0)
    throw new InputError(`${short} could be ${[match, ...others].join(' or ')}. Give the whole id`);
  return match;
}
