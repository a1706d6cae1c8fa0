// The control role: all workflow code, the array and OpenStack activities, and the Cinder hook's socket.
import { fileURLToPath } from 'node:url';
import { CONTROL_QUEUE } from '../../workflows/messages.ts';
import { startArrayWorkers } from './array-workers.ts';
import { probeAccess } from './control-access.ts';
import { openstackActivities, serveCinderHook } from './openstack-services.ts';
import { type RoleContext, type Service, together } from './role.ts';
import { registerSearchAttributes } from './search-attributes.ts';
import { serveSelfReport } from './self-report.ts';
import { startWorker } from './worker.ts';

export async function startControlRole(context: RoleContext): Promise<Service> {
  // The sockets come first, so that a worker that says it is ready also answers there.
  const hook = await serveCinderHook(context);
  const selfReport = await serveSelfReport(context, 'control', () => probeAccess(context.settings));
  const worker = startWorker(
    context,
    {
      taskQueue: CONTROL_QUEUE,
      workflowBundle: { codePath: fileURLToPath(new URL('../../workflow-bundle.js', import.meta.url)) },
      activities: { ...openstackActivities(context) },
      // A long deallocation queue is mostly asleep, and is replayed as it wakes.
      maxCachedWorkflows: 300,
      // A killed worker's workflows move to another after this long.
      stickyQueueScheduleToStartTimeout: '2s',
    },
    (connection) => registerSearchAttributes(connection, context.settings.temporal.namespace),
  );
  return together([worker, startArrayWorkers(context), selfReport, hook]);
}
