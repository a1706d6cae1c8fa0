// The workers that take array steps: a pair for each array in cinder.conf, and a pair that any delete can start on.
import { ArrayAccess } from '../../activities/array/access.ts';
import { arrayActivities } from '../../activities/array/steps.ts';
import { watchActivities } from '../../activities/array/watch.ts';
import { auditActivities } from '../../activities/audit/audit.ts';
import { cinderRepairs } from '../../activities/audit/cinder-repairs.ts';
import { deviceRepairs } from '../../activities/audit/device-repairs.ts';
import { PROGRESS_SIGNAL, stepQueue, watchQueue } from '../contract/delete-request.ts';
import { type RoleContext, type Service, together } from '../daemon/service.ts';
import { cloudSource } from '../openstack/cloud-source.ts';
import { sleepUnlessAborted } from '../util/sleep.ts';
import type { Arrays } from '../vmax/arrays.ts';
import { announceArray, servedArrays } from '../work/array-directory.ts';
import { isPaused } from '../work/array-pause.ts';
import { wasSeenInCloud } from '../work/array-queue.ts';
import { lazyClient } from '../work/connection.ts';
import { completeActivity, unlessNotFound } from '../work/work.ts';
import { polling, startWorker } from './worker.ts';

/** Enough to fill Unisphere's slots and a storage-group batch. The rest of a backlog waits in Temporal. */
const MOST_ACTIVITIES = 64;
/** After an outage, every wait of a long queue is due at once. */
const MOST_WAITS_PER_SECOND = 50;

export function startArrayWorkers(context: RoleContext, arrays: Arrays): Service {
  const { settings, log } = context;
  // A cinder.conf that can't be read stops the start. Later it only blocks deletes, until it is fixed.
  log.info({ arrays: arrays.all().map(({ serial }) => serial) }, 'arrays are configured');
  for (const { message } of arrays.unreachable()) log.warn(`a backend is left out: ${message}`);
  const client = lazyClient(settings);
  const access = new ArrayAccess(arrays, cloudSource(settings), {
    isPaused: (serial) => isPaused(client, serial),
    servedArrays: () => servedArrays(client),
    wasSeenInCloud: (volumeId) => wasSeenInCloud(client, volumeId),
    async tellProgress(workflowId, progress) {
      await unlessNotFound(client.workflow.getHandle(workflowId).signal(PROGRESS_SIGNAL, progress));
    },
    completeActivity: (activity, result) => completeActivity(client, activity, result),
  });
  const steps = {
    ...arrayActivities(log, access),
    ...deviceRepairs(log, access, client),
    ...cinderRepairs(log, access),
  };
  const waits = { ...watchActivities(log, access), ...auditActivities(log, access, client) };

  function startPair(serial?: string): Service {
    const limit = { maxConcurrentActivityTaskExecutions: MOST_ACTIVITIES };
    return together([
      startWorker(context, { ...limit, taskQueue: stepQueue(serial), activities: steps }),
      startWorker(context, {
        ...limit,
        taskQueue: watchQueue(serial),
        activities: waits,
        maxActivitiesPerSecond: MOST_WAITS_PER_SECOND,
        shutdownGraceTime: 0,
      }),
    ]);
  }

  function serveArray(serial: string): Service {
    const pair = startPair(serial);
    const stopping = new AbortController();
    const announced = announceArray(client, serial, stopping.signal);
    return {
      failed: pair.failed,
      async stop() {
        stopping.abort();
        await Promise.all([pair.stop(), announced]);
        for (const queue of [stepQueue(serial), watchQueue(serial)]) polling.delete(queue);
      },
    };
  }

  return together([
    { stop: () => Promise.all([arrays.close(), client.connection.close()]).then(() => undefined) },
    startPair(),
    oneForEach(() => access.ownSerials(), serveArray, settings.array.poll_interval),
  ]);
}

/** Keeps a service running for each name that `wanted` gives, as those change. */
function oneForEach(wanted: () => string[], start: (name: string) => Service, everyMs: number): Service {
  const running = new Map<string, Service>();
  const stopping = new AbortController();

  async function follow(fail: (error: unknown) => void): Promise<void> {
    do {
      const names = wanted();
      for (const name of names.filter((each) => !running.has(each))) {
        const service = start(name);
        service.failed?.catch(fail);
        running.set(name, service);
      }
      for (const [name, service] of [...running].filter(([each]) => !names.includes(each))) {
        running.delete(name);
        await service.stop();
      }
    } while (await sleepUnlessAborted(everyMs, stopping.signal));
  }

  let following: Promise<void> | undefined;
  const failed = new Promise((_, reject) => {
    following = follow(reject).catch(reject);
  });
  return {
    failed,
    async stop() {
      stopping.abort();
      await following;
      await Promise.all([...running.values()].map((service) => service.stop()));
    },
  };
}
