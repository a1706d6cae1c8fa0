import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import { arraySerial } from '../config/array-names.ts';
import { loadSettings, type Settings } from '../config/settings.ts';
import { InputError, validate } from '../errors.ts';
import { readBackends } from '../openstack/cinder-conf.ts';
import { listPauses, pause, resume } from '../service/array-pause.ts';
import { listQueue, type Queued } from '../service/array-queue.ts';
import { withClient } from '../service/connection.ts';
import { describeWork } from '../service/work.ts';
import { age } from './age.ts';
import { type CommonOptions, operator } from './options.ts';
import { EXIT, type ExitCode, print, table } from './output.ts';

export async function run(action: string | undefined, options: CommonOptions & { array?: string }): Promise<ExitCode> {
  if (![undefined, 'pause', 'resume'].includes(action)) throw new InputError('the action must be pause or resume');
  const array = validate(arraySerial.optional(), options.array, '--array');
  const settings = loadSettings(options);
  const pausing = action === 'pause' ? arraysToPause(settings, array) : [];
  await withClient(settings, async (client) => {
    if (action === 'pause') {
      for (const serial of pausing) await pause(client, serial, operator());
      const text = `Paused: ${pausing.join(', ')}. A write that was already sent still ends; no other starts.`;
      print(options, { paused: pausing }, text);
    } else if (action === 'resume') {
      const resumed = array ? [array] : (await listPauses(client)).map((paused) => paused.array);
      for (const serial of resumed) await resume(client, serial, operator());
      print(options, { resumed }, resumed.length > 0 ? `Resumed: ${resumed.join(', ')}.` : 'No queue is paused.');
    } else {
      await show(client, array, options);
    }
  });
  return EXIT.done;
}

/** Where cinder.conf is at hand, a mistyped serial is caught: it would pause nothing. */
function arraysToPause({ array: { cinder_conf: file } }: Settings, array: string | undefined): string[] {
  if (!file) {
    if (array) return [array];
    throw new InputError('name the array to pause with --array');
  }
  const serials = new Set(readBackends(file).map(({ serial }) => serial));
  const chosen = [...serials].filter((serial) => !array || serial === array);
  if (chosen.length === 0) throw new InputError(`--array: ${file} enables no such array`);
  return chosen;
}

async function show(client: Client, array: string | undefined, options: CommonOptions): Promise<void> {
  const [queue, pauses] = await Promise.all([listQueue(client, { array }), listPauses(client)]);
  const paused = pauses.filter((each) => !array || each.array === array);
  const volumes = await pLimit(16).map(queue, async ({ fromHook: _, ...queued }) => ({
    ...queued,
    since: new Date(queued.since),
    progress: await progressOf(client, queued),
  }));
  const gigabytesOwed = Math.round(100 * volumes.reduce((sum, { gigabytes = 0 }) => sum + gigabytes, 0)) / 100;
  const rows = volumes.map((each) =>
    [each.volumeId, each.array, each.device, each.state, each.step, age(each.since), each.gigabytes, each.progress].map(
      (cell) => `${cell ?? ''}`,
    ),
  );
  const head = ['VOLUME', 'ARRAY', 'DEVICE', 'STATE', 'STEP', 'AGE', 'GB', 'PROGRESS'];
  const lines = [
    ...(rows.length > 0
      ? [table(head, rows), `${rows.length} queued, ${gigabytesOwed} GB owed`]
      : ['The queue is empty.']),
    ...paused.map((each) => `Array ${each.array} was paused ${age(each.since)} ago by ${each.by}.`),
  ];
  print(options, { volumes, gigabytesOwed, paused }, lines.join('\n'));
}

/** Copy progress is in the heartbeat of the wait, which only a description of the workflow holds. */
async function progressOf(client: Client, queued: Omit<Queued, 'fromHook'>): Promise<string | undefined> {
  const { workflowId, state, blocker } = queued;
  if (state !== 'waiting' && blocker?.code !== 'wait-overdue') return blocker?.message;
  const [latest = blocker?.message] = (await describeWork(client, workflowId)).activity;
  return state === 'waiting' ? latest : `overdue: ${latest}`;
}
