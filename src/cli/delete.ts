import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import { loadSettings } from '../config/settings.ts';
import { arraySerial, deviceId } from '../contract/array-names.ts';
import { type DeleteInput, deleteRequest } from '../contract/delete-request.ts';
import { uuid } from '../contract/names.ts';
import { readBackends } from '../openstack/cinder-conf.ts';
import { InputError, validate } from '../util/errors.ts';
import { note } from '../util/terminal.ts';
import { listQueue, type Queued } from '../work/array-queue.ts';
import { CALLS_AT_ONCE, withClient } from '../work/connection.ts';
import { submit } from '../work/work.ts';
import { confirmOnTerminal } from './confirm.ts';
import { findStuck, type StuckFilter } from './delete-stuck.ts';
import { follow } from './follow.ts';
import { operator, type WorkOptions, waitLimitOf } from './options.ts';
import { EXIT, type ExitCode, print } from './output.ts';

interface DeleteOptions extends WorkOptions, StuckFilter {
  array?: string;
  device?: string;
  stuck?: boolean;
  skipCinderCheck?: boolean;
  yes?: boolean;
}

type DeleteTarget = Pick<DeleteInput, 'volumeId' | 'nameId' | 'array' | 'device'>;

export async function run(names: string[], options: DeleteOptions): Promise<ExitCode> {
  const { stuck, skipCinderCheck, dryRun } = options;
  const volumeIds = [...new Set(names.map((name, at) => validate(uuid, name, `VOLUME_ID ${at + 1}`)))];
  const array = validate(arraySerial.optional(), options.array, '--array');
  const device = validate(deviceId.optional(), options.device, '--device');
  if (!stuck && volumeIds.length === 0) throw new InputError('name the volumes, or give --stuck');
  if (stuck && volumeIds.length > 0) throw new InputError('name the volumes, or give --stuck, but not both');
  if (device && volumeIds.length !== 1) throw new InputError('--device goes with exactly one VOLUME_ID');
  if (stuck && skipCinderCheck) throw new InputError('--stuck asks Cinder, so it cannot go with --skip-cinder-check');
  const isFiltered = (options.project ?? options.olderThan) !== undefined;
  if (isFiltered && !stuck) throw new InputError('--project and --older-than go with --stuck');
  const waitLimit = waitLimitOf(options);
  const settings = loadSettings(options);
  const arrays = chosenArrays(array, options.cinderConf);
  const onlyArray = arrays?.length === 1 ? arrays[0] : undefined;
  const wanted: (DeleteTarget & { gigabytes?: number })[] = stuck
    ? await findStuck(settings, arrays, options)
    : volumeIds.map((volumeId) => ({ volumeId, array: onlyArray, device }));
  if (wanted.length === 0) {
    print(
      options,
      { state: 'done', workflows: [], items: [] },
      `No ${isFiltered ? 'such ' : ''}volume is in error_deleting.`,
    );
    return EXIT.done;
  }
  if (stuck) note(`In error_deleting: ${totalOf(wanted)}.`);
  const isBulk = stuck || wanted.length > 1;
  if (isBulk && !dryRun && !options.yes) await confirmOnTerminal(`Erase ${totalOf(wanted)}?`);

  return withClient(settings, async (client) => {
    const cinderCheck = skipCinderCheck ? 'skipped' : 'required';
    // The hook's delete neither drops a stuck record from Cinder nor skips its check. A second delete beside it is safe.
    const needsOwnDelete = dryRun || stuck || skipCinderCheck;
    const filter = wanted.length === 1 ? wanted[0] : {};
    const queued = needsOwnDelete ? [] : await listQueue(client, filter);
    const workflowIds = await start(client, wanted, queued, { format: 1, cinderCheck, dryRun, origin: operator() });
    return follow(client, workflowIds, {
      ...options,
      waitLimit: dryRun && waitLimit === 'none' ? 'until-blocked' : waitLimit,
    });
  });
}

/**
 * The arrays to look on, or undefined for all of them. The control workers have their own cinder.conf, so one that is
 * named here only narrows the choice.
 */
function chosenArrays(array: string | undefined, cinderConf: string | undefined): string[] | undefined {
  if (!cinderConf) return array ? [array] : undefined;
  const serials = [...new Set(readBackends(cinderConf).map(({ serial }) => serial))];
  if (array) {
    if (!serials.includes(array)) throw new InputError(`${cinderConf} enables no backend for array ${array}`);
    return [array];
  }
  if (serials.length === 0) throw new InputError(`${cinderConf} enables no backend for a VMAX or PowerMax`);
  return serials;
}

/** Only Cinder's list of stuck volumes has their sizes. */
function totalOf(volumes: { gigabytes?: number }[]): string {
  const gigabytes = volumes.reduce((sum, volume) => sum + (volume.gigabytes ?? 0), 0);
  return `${volumes.length} ${volumes.length === 1 ? 'volume' : 'volumes'}${gigabytes > 0 ? `, ${gigabytes} GB` : ''}`;
}

/** A volume that the Cinder hook has queued is followed, not queued again, unless that delete is waiting for Cinder. */
function start(
  client: Client,
  wanted: DeleteTarget[],
  queued: Queued[],
  terms: Omit<DeleteInput, keyof DeleteTarget>,
): Promise<string[]> {
  return pLimit(CALLS_AT_ONCE).map(wanted, (volume) => {
    const { volumeId, nameId, array, device } = volume;
    const same = queued.find(
      (open) =>
        open.fromHook &&
        open.blocker?.code !== 'cinder-keeps-record' &&
        open.volumeId === volumeId &&
        (array ?? open.array) === open.array &&
        (device ?? open.device) === open.device,
    );
    return same?.workflowId ?? submit(client, deleteRequest({ ...terms, volumeId, nameId, array, device }));
  });
}
