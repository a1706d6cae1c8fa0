// /metrics for Prometheus, and /healthz for whatever supervises the process.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { Gauge, register } from 'prom-client';
import type { Endpoint } from '../config/values.ts';
import { codeOf, messageOf, UnavailableError } from '../errors.ts';
import { checkTemporal, lazyClient } from './connection.ts';
import type { RoleContext, Service } from './role.ts';
import { polling } from './worker.ts';

/** Under Prometheus's default scrape timeout, so that one slow source doesn't lose the rest. */
const COLLECT_TIMEOUT_MS = 5000;

const healthy = new Gauge({
  name: 'unmoor_healthy',
  help: '1 while this process reaches Temporal and its workers poll',
  labelNames: ['role', 'host'],
});

const collected = new Gauge({
  name: 'unmoor_collector_up',
  help: '1 if these figures could be read for this scrape',
  labelNames: ['collector'],
});

/** Sets gauges from a source that may fail or hang. */
export interface Collector {
  name: string;
  gauges: Gauge[];
  collect(): Promise<void>;
}

export async function startMonitoringServer(context: RoleContext, listen: Endpoint, roles: string[]): Promise<Service> {
  const { settings, log } = context;
  const client = lazyClient(settings);
  const collectors: Collector[] = [];
  if (roles.includes('control')) collectors.push((await import('./work-metrics.ts')).workCollector(client));
  if (roles.includes('host')) collectors.push((await import('./leftover-metrics.ts')).leftoverCollector(settings));
  const refreshers = collectors.map((collector) => refresher(collector, context));

  async function problems(): Promise<string[]> {
    const idle = [...polling].filter(([, on]) => !on).map(([queue]) => `the worker for ${queue} is not polling`);
    return checkTemporal(settings).then(
      () => idle,
      (error) => [messageOf(error), ...idle],
    );
  }

  async function answer(path: string | undefined): Promise<[status: number, type: string, body: string]> {
    if (path === '/healthz') {
      const found = await problems();
      const body = JSON.stringify({ healthy: found.length === 0, roles, problems: found });
      return [found.length === 0 ? 200 : 503, 'application/json', `${body}\n`];
    }
    if (path !== '/metrics') return [404, 'text/plain', 'Try /metrics or /healthz\n'];
    const [found] = await Promise.all([problems(), ...refreshers.map((refresh) => refresh())]);
    for (const role of roles) healthy.set({ role, host: settings.DEFAULT.host }, Number(found.length === 0));
    return [200, register.contentType, await register.metrics()];
  }

  const server = createServer((request, response) => {
    answer(request.url?.split('?')[0]).then(
      ([status, type, body]) => response.writeHead(status, { 'content-type': type }).end(body),
      (error) => response.writeHead(500).end(messageOf(error)),
    );
  });
  await once(server.listen(listen.port, listen.host), 'listening').catch((error) => {
    throw new UnavailableError(`[monitoring] listen: cannot listen on ${listen.address}: ${codeOf(error)}`);
  });
  log.info({ address: listen.address }, 'monitoring is ready');
  return {
    async stop() {
      server.close().closeAllConnections();
      await client.connection.close();
    },
  };
}

/** Scrapes share one reading at a time. A failed reading leaves no figures, since an old one would pass for current. */
function refresher({ name, gauges, collect }: Collector, { log }: RoleContext): () => Promise<void> {
  let reading: Promise<void> | undefined;
  return async () => {
    reading ??= collect().finally(() => {
      reading = undefined;
    });
    const late = once(AbortSignal.timeout(COLLECT_TIMEOUT_MS), 'abort').then(() => {
      throw new Error('timed out');
    });
    try {
      await Promise.race([reading, late]);
      collected.set({ collector: name }, 1);
    } catch (error) {
      log.warn({ collector: name, error: messageOf(error) }, 'cannot collect metrics');
      for (const gauge of gauges) gauge.reset();
      collected.set({ collector: name }, 0);
    }
  };
}
