import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import { loadSettings, type Settings } from '../config/settings.ts';
import { duration, formatDuration } from '../config/values.ts';
import { arraySerial } from '../contract/array-names.ts';
import { InputError, validate } from '../util/errors.ts';
import { note } from '../util/terminal.ts';
import { isPaused, listPauses, pause, resume } from '../work/array-pause.ts';
import { listQueue, type Queued } from '../work/array-queue.ts';
import { CALLS_AT_ONCE, withClient } from '../work/connection.ts';
import { controlIsAbsent, NO_CONTROL } from '../work/control-presence.ts';
import { describeWork, MOST_LIVE } from '../work/work.ts';
import { age, describePause } from './age.ts';
import { knownArrays, requireKnown } from './known-arrays.ts';
import { type CommonOptions, consentOf, operator } from './options.ts';
import { EXIT, type ExitCode, print, table } from './output.ts';

const pauseLength = duration.refine((ms) => ms >= 1000 && ms <= 365 * 86_400_000, 'must be between 1 s and 365 d');

interface QueueOptions extends CommonOptions {
  array?: string;
  reason?: string;
  for?: string;
}

export async function run(action: string | undefined, options: QueueOptions): Promise<ExitCode> {
  if (![undefined, 'pause', 'resume'].includes(action)) throw new InputError('the action must be pause or resume');
  const array = validate(arraySerial.optional(), options.array, '--array');
  if (action !== 'pause' && (options.reason ?? options.for) !== undefined) {
    throw new InputError('--reason and --for go with pause');
  }
  const reason = options.reason === undefined ? undefined : consentOf(options.reason).reason;
  const forMs = validate(pauseLength.optional(), options.for, '--for');
  const settings = loadSettings(options);
  if (action === 'pause' && !array && !settings.array.cinder_conf) {
    throw new InputError('name the array to pause with --array');
  }
  const act = async (client: Client): Promise<void> => {
    if (action === 'pause') await pauseArrays(client, settings, array, { ...options, reason, forMs });
    else if (action === 'resume') await resumeArrays(client, settings, array, options);
    else await show(client, settings, array, options);
  };
  await withClient(settings, act, operator().by);
  return EXIT.done;
}

async function pauseArrays(
  client: Client,
  settings: Settings,
  array: string | undefined,
  { reason, forMs, ...options }: CommonOptions & { reason?: string; forMs?: number },
): Promise<void> {
  const known = await knownArrays(client, settings);
  if (array && known.length > 0) await requireKnown(client, array, known);
  const paused = array ? [array] : known;
  if (paused.length === 0) throw new InputError('no array is known, so name the one to pause with --array');
  for (const serial of paused) await pause(client, serial, { ...operator(), reason, forMs });
  // A pause must be possible before any worker starts.
  const warning =
    known.length > 0 ? undefined : `no control worker has an array now, so check that ${array} is the right serial`;
  const until = forMs === undefined ? undefined : new Date(Date.now() + forMs);
  const lines = [
    `Paused: ${paused.join(', ')}. A write that was already sent to the array will finish; no new one starts.`,
    forMs ? `The pause ends by itself in ${formatDuration(forMs)}.` : 'The pause lasts until "unmoor queue resume".',
  ];
  print(options, { paused, until, warning }, lines.join('\n'));
  if (warning) note(`unmoor: ${warning}`);
}

async function resumeArrays(
  client: Client,
  settings: Settings,
  array: string | undefined,
  options: CommonOptions,
): Promise<void> {
  const resumed: string[] = [];
  for (const serial of array ? [array] : await knownArrays(client, settings)) {
    if (!(await isPaused(client, serial))) continue;
    await resume(client, serial, operator());
    resumed.push(serial);
  }
  if (resumed.length > 0) return print(options, { resumed }, `Resumed: ${resumed.join(', ')}.`);
  if (!array) return print(options, { resumed }, 'No queue is paused.');
  await requireKnown(client, array, await knownArrays(client, settings));
  print(options, { resumed }, `Array ${array} was not paused.`);
}

async function show(
  client: Client,
  settings: Settings,
  array: string | undefined,
  options: CommonOptions,
): Promise<void> {
  const [queue, pauses] = await Promise.all([listQueue(client, { array }), listPauses(client)]);
  if (array && queue.length === 0) {
    const known = await knownArrays(client, settings);
    if (known.length > 0) await requireKnown(client, array, known);
  }
  const paused = pauses.filter((each) => !array || each.array === array);
  const polling = queue.filter(isPolling).map(({ workflowId }) => workflowId);
  const live = new Set(options.json ? polling : polling.slice(0, MOST_LIVE));
  const volumes = await pLimit(CALLS_AT_ONCE).map(queue, async ({ fromHook: _, ...queued }) => ({
    ...queued,
    since: new Date(queued.since),
    progress: live.has(queued.workflowId) ? await progressOf(client, queued) : queued.blocker?.message,
  }));
  const gigabytesOwed = Math.round(100 * volumes.reduce((sum, { gigabytes = 0 }) => sum + gigabytes, 0)) / 100;
  const sizesUnknown = volumes.filter(({ gigabytes }) => gigabytes === undefined).length;
  const rows = volumes.map(({ volumeId, array, device, state, step, since, gigabytes, progress }) => {
    const cells = [volumeId, array, device, state, step, age(since), gigabytes, progress];
    return cells.map((cell) => `${cell ?? ''}`);
  });
  const head = ['VOLUME', 'ARRAY', 'DEVICE', 'STATE', 'STEP', 'AGE', 'GB', 'PROGRESS'];
  const lines =
    rows.length > 0 ? [table(head, rows), total(rows.length, gigabytesOwed, sizesUnknown)] : ['The queue is empty.'];
  if (live.size < polling.length) {
    lines.push(
      `Progress is shown for the oldest ${live.size} that wait. Add --json to get it for all, which takes longer.`,
    );
  }
  lines.push(...paused.map(describePause));
  const newest = queue.at(-1);
  const warning = newest && (await controlIsAbsent(client, newest.workflowId)) ? NO_CONTROL : undefined;
  print(options, { volumes, gigabytesOwed, sizesUnknown, paused, warning }, lines.join('\n'));
  if (warning) note(`unmoor: ${warning}`);
}

/** A volume's size is known only once its array has been asked. */
function total(queued: number, gigabytes: number, sizesUnknown: number): string {
  if (sizesUnknown === 0) return `${queued} queued, ${gigabytes} GB owed`;
  if (sizesUnknown === queued) return `${queued} queued, of unknown size`;
  return `${queued} queued, at least ${gigabytes} GB owed; the size of ${sizesUnknown} is unknown`;
}

function isPolling({ state, blocker }: Queued): boolean {
  return state === 'waiting' || blocker?.code === 'wait-overdue';
}

/** Copy progress is in the heartbeat of the wait, which only a description of the workflow holds. */
async function progressOf(client: Client, queued: Omit<Queued, 'fromHook'>): Promise<string | undefined> {
  const { workflowId, state, blocker } = queued;
  const { activity } = await describeWork(client, workflowId);
  const latest = activity[0] ?? blocker?.message;
  return state === 'waiting' ? latest : `overdue: ${latest}`;
}
