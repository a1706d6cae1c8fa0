// A mistyped serial has no queue to pause, resume or show, so without this check the command would seem to succeed.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import type { Settings } from '../config/settings.ts';
import { stepQueue } from '../contract/delete-request.ts';
import { readCinderConf } from '../openstack/cinder-conf.ts';
import { InputError } from '../util/errors.ts';
import { note } from '../util/terminal.ts';
import { servedArrays } from '../work/array-directory.ts';
import { listPauses } from '../work/array-pause.ts';
import { listQueue } from '../work/array-queue.ts';
import { lastPolls } from '../work/control-presence.ts';

/** A worker takes a moment to notice an array that was just added to its cinder.conf. */
const NEW_ARRAY_WITHIN_MS = 5000;

/** The arrays of this machine's cinder.conf, of the control workers, of queued deletes and of pauses. */
export async function knownArrays(client: Client, settings: Settings): Promise<string[]> {
  const [served, queue, pauses] = await Promise.all([servedArrays(client), listQueue(client), listPauses(client)]);
  const inUse = [...queue, ...pauses].map(({ array }) => array).filter((array) => array !== undefined);
  return [...new Set([...configuredArrays(settings), ...served, ...inUse])].sort();
}

/** A user who may not read cinder.conf can still pause and resume. */
function configuredArrays({ array: { cinder_conf } }: Settings): string[] {
  if (!cinder_conf) return [];
  try {
    const { backends, faults } = readCinderConf(cinder_conf);
    return [...backends, ...faults].map(({ serial }) => serial).filter((serial) => serial !== undefined);
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    note(`unmoor: ${error.message}`);
    return [];
  }
}

export async function requireKnown(client: Client, array: string, known: string[]): Promise<void> {
  if (known.includes(array)) return;
  const started = performance.now();
  while (performance.now() - started < NEW_ARRAY_WITHIN_MS) {
    if ((await lastPolls(client, stepQueue(array), 'activity')).length > 0) return;
    await sleep(200);
  }
  const hint = known.length > 0 ? `The arrays are: ${known.join(', ')}` : 'No array is known at all.';
  throw new InputError(`--array: no control worker, queued delete, pause or cinder.conf here has ${array}. ${hint}`);
}
