import { setTimeout as sleep } from 'node:timers/promises';
import { NativeConnection, Runtime, TransportError, Worker, type WorkerOptions } from '@temporalio/worker';
import type { RoleContext, Service } from '../daemon/service.ts';
import { messageOf } from '../util/errors.ts';
import type { Logger } from '../util/log.ts';
import { connectionOptions } from '../work/connection.ts';
import { TASK_QUEUE_TYPE } from '../work/temporal-enums.ts';

const RECONNECT_MS = 1000;

/** This process's task queues, and whether each is being polled. */
export const polling = new Map<string, boolean>();

export function installRuntime(log: Logger): void {
  const forward =
    (level: 'debug' | 'warn' | 'error') =>
    (message: string, meta?: Record<string | symbol, unknown>): void => {
      // The SDK warns of this for every worker that runs only activities.
      if (message.startsWith('No workflows registered')) return;
      const { error, taskToken: _, ...fields } = meta ?? {};
      log[level]({ ...fields, error: error === undefined ? undefined : messageOf(error) }, message);
    };
  const debug = forward('debug');
  const warn = forward('warn');
  const error = forward('error');
  const levels = { TRACE: debug, DEBUG: debug, INFO: debug, WARN: warn, ERROR: error };
  Runtime.install({
    shutdownSignals: [],
    logger: { trace: debug, debug, info: debug, warn, error, log: (level, ...line) => levels[level](...line) },
    telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' }, forward: {} } },
  });
}

/**
 * Polls a task queue. It returns at once and keeps trying to reach Temporal, since the hooks must be served meanwhile.
 * `prepare` runs when Temporal answers, before the first task is taken.
 */
export function startWorker(
  { settings, log }: RoleContext,
  options: WorkerOptions,
  prepare?: (connection: NativeConnection) => Promise<void>,
): Service {
  const { taskQueue } = options;
  const { namespace } = settings.temporal;
  const target = connectionOptions(settings);
  let stopping = false;
  let worker: Worker | undefined;
  polling.set(taskQueue, false);

  async function connect(): Promise<NativeConnection | undefined> {
    for (let attempt = 0; !stopping; attempt++) {
      let connection: NativeConnection | undefined;
      try {
        connection = await NativeConnection.connect(target);
        await connection.workflowService.describeNamespace({ namespace });
        // A refused poll would end the process, and the hook's socket with it. The gateway refuses this call too.
        await connection.workflowService.describeTaskQueue({
          namespace,
          taskQueue: { name: taskQueue },
          taskQueueType: TASK_QUEUE_TYPE.activity,
        });
        await prepare?.(connection);
        return connection;
      } catch (error) {
        await connection?.close();
        if (attempt % 60 === 0) log.warn({ error: messageOf(error) }, `waiting for Temporal at ${target.address}`);
        await sleep(RECONNECT_MS);
      }
    }
    return undefined;
  }

  async function create(connection: NativeConnection): Promise<Worker | undefined> {
    const timing = settings.monitoring.listen ? [(await import('../monitoring/step-metrics.ts')).timeSteps] : [];
    try {
      return await Worker.create({
        connection,
        namespace,
        shutdownGraceTime: '5s',
        // A step stuck in the kernel can't be cancelled, and must not delay a restart.
        shutdownForceTime: '20s',
        maxHeartbeatThrottleInterval: '2s',
        interceptors: { activity: timing },
        ...options,
      });
    } catch (error) {
      if (!(error instanceof TransportError)) throw error;
      // Temporal has gone away again since it answered.
      await connection.close();
      return undefined;
    }
  }

  async function run(): Promise<void> {
    const connection = await connect();
    if (!connection) return;
    worker = await create(connection);
    if (!worker) return run();
    const running = worker.run();
    polling.set(taskQueue, !stopping);
    if (stopping) worker.shutdown();
    else log.info({ taskQueue }, 'worker is ready');
    await running;
    await connection.close();
  }

  const failed = run();
  return {
    failed,
    async stop() {
      stopping = true;
      polling.set(taskQueue, false);
      // Until it has a worker there is nothing to drain, and a connection attempt can take minutes to time out.
      if (!worker) return;
      if (worker.getState() === 'RUNNING') worker.shutdown();
      await failed.catch(() => undefined);
    },
  };
}
