// The control role: all workflow code, the array and OpenStack activities, and the Cinder hook's socket.
import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import type { NativeConnection, WorkerOptions } from '@temporalio/worker';
import { cinderActivities } from '../../activities/openstack/cinder.ts';
import { finishActivities } from '../../activities/openstack/finish.ts';
import { fleetActivities } from '../../activities/openstack/fleet.ts';
import { rollbackActivities } from '../../activities/openstack/rollback.ts';
import { serveCinderHook } from '../cinder-hook/server.ts';
import { CONTROL_QUEUE, DELETE_QUEUE } from '../contract/messages.ts';
import { periodic, type RoleContext, type Service, together } from '../daemon/service.ts';
import { timeRequest } from '../monitoring/unisphere-metrics.ts';
import { readCinderConf } from '../openstack/cinder-conf.ts';
import { cloudSource } from '../openstack/cloud-source.ts';
import { messageOf } from '../util/errors.ts';
import { ownVersion } from '../util/installation.ts';
import { Arrays } from '../vmax/arrays.ts';
import { servedArrays } from '../work/array-directory.ts';
import { lazyClient } from '../work/connection.ts';
import { controlIdentity } from '../work/fleet.ts';
import { keepOwed } from '../work/owed-markers.ts';
import { registerSearchAttributes } from '../work/search-attributes.ts';
import { startArrayWorkers } from './array-workers.ts';
import { probeAccess } from './control-access.ts';
import { PacedSlots } from './paced-slots.ts';
import { serveSelfReport } from './self-report.ts';
import { startWorker } from './worker.ts';

/** What a burst of deletes has in flight is what a detach waits behind in Temporal's database. */
const DELETE_TASKS_AT_ONCE = 4;
/** With Temporal on the same machine, this takes under half of each core. It is more than an array can keep up with. */
const DELETE_TASKS_PER_CORE_SECOND = 12;
/** Far shorter than any retention that Temporal allows, and longer than most items are owed. */
const KEEP_OWED_MS = 1_800_000;

export async function startControlRole(context: RoleContext): Promise<Service> {
  // The steps and the Cinder hook share one set of limits on each Unisphere.
  const arrays = new Arrays(context.settings.array, readCinderConf, timeRequest);
  // The sockets come first, so that a worker that says it is ready also answers there.
  const hook = await serveCinderHook(context, arrays);
  const selfReport = await serveSelfReport(context, 'control', () => probeAccess(context.settings));
  const shared = {
    identity: controlIdentity(ownVersion()),
    workflowBundle: { codePath: fileURLToPath(new URL('../../workflow-bundle.js', import.meta.url)) },
    activities: openstackActivities(context, arrays),
    // A long deallocation queue is mostly asleep, and is replayed as it wakes.
    maxCachedWorkflows: 300,
    // A killed worker's workflows move to another after this long.
    stickyQueueScheduleToStartTimeout: '2s',
  } as const;
  const prepare = (connection: NativeConnection): Promise<void> =>
    registerSearchAttributes(connection, context.settings.temporal.namespace);
  const workers = [
    startWorker(context, { ...shared, taskQueue: CONTROL_QUEUE }, prepare),
    startWorker(context, { ...shared, taskQueue: DELETE_QUEUE, ...deletePace() }, prepare),
  ];
  return together([...workers, startArrayWorkers(context, arrays), startKeepingOwed(context), selfReport, hook]);
}

function startKeepingOwed({ settings, log }: RoleContext): Service {
  const client = lazyClient(settings);
  return periodic(
    KEEP_OWED_MS,
    (stopping) => client.withAbortSignal(stopping, () => keepOwed(client, KEEP_OWED_MS)),
    (error) => log.warn({ error: messageOf(error) }, 'cannot store what needs a person'),
  );
}

function deletePace(): Pick<WorkerOptions, 'tuner' | 'maxConcurrentWorkflowTaskPolls'> {
  const perSecond = DELETE_TASKS_PER_CORE_SECOND * Math.max(availableParallelism(), 2);
  const usual = { type: 'fixed-size', numSlots: 100 } as const;
  return {
    tuner: {
      workflowTaskSlotSupplier: new PacedSlots(DELETE_TASKS_AT_ONCE, perSecond),
      activityTaskSlotSupplier: usual,
      localActivityTaskSlotSupplier: usual,
      nexusTaskSlotSupplier: usual,
    },
    // With more polls than slots, those for cached workflows could hold every slot, and no delete would begin.
    maxConcurrentWorkflowTaskPolls: DELETE_TASKS_AT_ONCE,
  };
}

function openstackActivities({ settings, log }: RoleContext, own: Arrays): object {
  const client = lazyClient(settings);
  const cloud = cloudSource(settings);
  const arrays = async (): Promise<string[]> => {
    const ownSerials = own.all().map(({ serial }) => serial);
    return [...new Set([...ownSerials, ...(await servedArrays(client))])];
  };
  return {
    ...cinderActivities(cloud, log),
    ...fleetActivities(cloud, log),
    ...rollbackActivities({ cloud, arrays, client, log }),
    ...finishActivities(cloud, client, log),
  };
}
