import { arrayActivities } from '../../activities/array.ts';
import { ArrayAccess } from '../../activities/array-access.ts';
import { watchActivities } from '../../activities/array-watch.ts';
import { ARRAY_QUEUE, WATCH_QUEUE } from '../../workflows/delete-request.ts';
import { isPaused } from './array-pause.ts';
import { arraysOf } from './arrays.ts';
import { lazyClient } from './connection.ts';
import { type RoleContext, type Service, together } from './role.ts';
import { startWorker } from './worker.ts';

/** Enough to fill Unisphere's slots and a storage-group batch. The rest of a backlog waits in Temporal. */
const MOST_ACTIVITIES = 64;

export function startArrayWorkers(context: RoleContext): Service {
  const { settings, log } = context;
  const arrays = arraysOf(settings);
  // A bad cinder.conf stops the start. Later it only blocks deletes, until it is mended.
  log.info({ arrays: arrays.all().map(({ serial }) => serial) }, 'arrays are configured');
  const client = lazyClient(settings);
  const access = new ArrayAccess(arrays, (serial) => isPaused(client, serial));
  const limit = { maxConcurrentActivityTaskExecutions: MOST_ACTIVITIES };
  return together([
    { stop: () => Promise.all([arrays.close(), client.connection.close()]).then(() => undefined) },
    startWorker(context, { ...limit, taskQueue: ARRAY_QUEUE, activities: arrayActivities(log, access) }),
    startWorker(context, {
      ...limit,
      taskQueue: WATCH_QUEUE,
      activities: watchActivities(log, access),
      shutdownGraceTime: 0,
    }),
  ]);
}
