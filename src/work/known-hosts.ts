// A mistyped host has no work, so without this check it would look like a healthy one.
import type { Client } from '@temporalio/client';
import { ATTRIBUTES, hostQueue } from '../contract/messages.ts';
import { InputError } from '../util/errors.ts';
import { lastPolls } from './control-presence.ts';

/** Throws unless the host has a worker, or has had work. It goes into a query, so it must have been validated. */
export async function requireKnownHost(client: Client, host: string): Promise<void> {
  if (await isKnown(client, host)) return;
  const meant = await otherSpelling(client, host);
  const hint = meant ? `Did you mean --host ${meant}?` : 'Use its name in: openstack compute service list';
  throw new InputError(`--host: no host worker has the name ${host}, and no work was done under it. ${hint}`);
}

async function isKnown(client: Client, host: string): Promise<boolean> {
  if ((await lastPolls(client, hostQueue(host), 'activity')).length > 0) return true;
  return (await firstHost(client, `= '${host}'`)) !== undefined;
}

/** Nova may call a host by its short name or by its full one. */
async function otherSpelling(client: Client, host: string): Promise<string | undefined> {
  const short = host.replace(/\..*/, '');
  for (const name of new Set([short, host.toLowerCase(), short.toLowerCase()])) {
    if (name !== host && (await isKnown(client, name))) return name;
  }
  // An older Temporal has no STARTS_WITH, and the hint can do without.
  return firstHost(client, `STARTS_WITH '${short}.'`).catch(() => undefined);
}

async function firstHost(client: Client, condition: string): Promise<string | undefined> {
  for await (const info of client.workflow.list({ query: `${ATTRIBUTES.host.name} ${condition}`, pageSize: 1 })) {
    return info.typedSearchAttributes.get(ATTRIBUTES.host);
  }
  return undefined;
}
