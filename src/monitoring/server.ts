// /metrics for Prometheus, and /healthz for whatever supervises the process.
import { once } from 'node:events';
import { createServer, type RequestListener, type Server } from 'node:http';
import { AggregatorRegistry, Gauge, register } from 'prom-client';
import type { Endpoint } from '../config/values.ts';
import type { RoleContext, Service } from '../daemon/service.ts';
import type { Host } from '../host/host.ts';
import { LATE, within } from '../util/deadline.ts';
import { codeOf, messageOf, UnavailableError } from '../util/errors.ts';
import { checkTemporal, lazyClient } from '../work/connection.ts';
import type { Collector } from './collector.ts';
import { Peers, type WorkerReading } from './peers.ts';

/** Under Prometheus's default scrape timeout, so that one slow source doesn't lose the rest. */
const COLLECT_TIMEOUT_MS = 5000;
const TAKE_OVER_EVERY_MS = 1000;
const JSON_TYPE = 'application/json';

const collected = new Gauge({
  name: 'unmoor_collector_up',
  help: '1 if these figures could be read for this scrape',
  labelNames: ['collector'],
});

type Page = [status: number, type: string, body: string];

/** What this process has to report. */
export interface Monitored {
  roles: string[];
  /** Its task queues, and whether each is being polled. */
  polling: Map<string, boolean>;
  openHost(): Promise<Host>;
}

export async function startMonitoringServer(
  context: RoleContext,
  listen: Endpoint,
  monitored: Monitored,
): Promise<Service> {
  const { roles, polling, openHost } = monitored;
  const { settings, log } = context;
  const client = lazyClient(settings);
  const collectors: Collector[] = [];
  if (roles.includes('control')) {
    const { workCollector } = await import('./work-metrics.ts');
    collectors.push(workCollector(client));
  }
  if (roles.includes('host')) {
    const { leftoverCollector } = await import('./leftover-metrics.ts');
    collectors.push(leftoverCollector(settings, openHost));
  }
  const refreshers = collectors.map((collector) => refresher(collector, context));

  async function problems(): Promise<string[]> {
    const idle = [...polling].filter(([, on]) => !on).map(([queue]) => `the worker for ${queue} is not polling`);
    return checkTemporal(settings).then(
      () => idle,
      (error) => [messageOf(error), ...idle],
    );
  }

  async function read(path: string | undefined): Promise<WorkerReading> {
    if (path !== '/metrics') return { roles, problems: await problems(), metrics: [] };
    const [found] = await Promise.all([problems(), ...refreshers.map((refresh) => refresh())]);
    return { roles, problems: found, metrics: await register.getMetricsAsJSON() };
  }

  async function answer(path: string | undefined): Promise<Page> {
    if (path !== '/healthz' && path !== '/metrics') return [404, 'text/plain', 'Try /metrics or /healthz\n'];
    const readings = (await Promise.all([read(path), peers.ask(path)])).flat();
    return path === '/healthz' ? health(readings) : metrics(readings, settings.DEFAULT.host);
  }

  const peers = new Peers(context, listen, roles);
  const joined = await peers.join(listener(async (path) => [200, JSON_TYPE, JSON.stringify(await read(path))]));
  const server = createServer(listener(answer));
  const fault = await bind(server, listen);
  const heldByPeer = fault === 'EADDRINUSE' && joined && (await peers.anyRunning());
  if (fault && !heldByPeer) {
    throw new UnavailableError(`[monitoring] listen: cannot listen on ${listen.address}: ${fault}`);
  }
  const takeOver = setInterval(() => {
    if (!server.listening) void bind(server, listen);
  }, TAKE_OVER_EVERY_MS);
  log.info({ address: listen.address, throughAnotherWorker: Boolean(fault) }, 'monitoring is ready');
  return {
    async stop() {
      clearInterval(takeOver);
      server.close().closeAllConnections();
      await client.connection.close();
    },
  };
}

/** Gives the reason if it fails. */
async function bind(server: Server, { port, host }: Endpoint): Promise<string | undefined> {
  try {
    await once(server.listen(port, host), 'listening');
    return undefined;
  } catch (error) {
    return codeOf(error) ?? messageOf(error);
  }
}

function listener(answer: (path: string | undefined) => Promise<Page>): RequestListener {
  return (request, response) => {
    answer(request.url?.split('?')[0]).then(
      ([status, type, body]) => response.writeHead(status, { 'content-type': type }).end(body),
      (error) => response.writeHead(500).end(messageOf(error)),
    );
  };
}

function health(readings: WorkerReading[]): Page {
  const problems = [...new Set(readings.flatMap((reading) => reading.problems))];
  const healthy = problems.length === 0;
  const body = JSON.stringify({ healthy, roles: readings.flatMap(({ roles }) => roles), problems });
  return [healthy ? 200 : 503, JSON_TYPE, `${body}\n`];
}

async function metrics(readings: WorkerReading[], host: string): Promise<Page> {
  const merged = AggregatorRegistry.aggregate(readings.map((reading) => reading.metrics));
  const healthy = new Gauge({
    name: 'unmoor_healthy',
    help: '1 while this worker reaches Temporal and polls',
    labelNames: ['role', 'host'],
    registers: [merged],
  });
  for (const { roles, problems } of readings) {
    for (const role of roles) healthy.set({ role, host }, Number(problems.length === 0));
  }
  return [200, merged.contentType, await merged.metrics()];
}

/** Scrapes share one reading at a time. A failed reading leaves no figures, since an old one would look current. */
function refresher({ name, gauges, collect }: Collector, { log }: RoleContext): () => Promise<void> {
  let reading: Promise<void> | undefined;
  return async () => {
    if (!reading) {
      reading = collect().finally(() => {
        reading = undefined;
      });
    }
    try {
      if ((await within(COLLECT_TIMEOUT_MS, reading)) === LATE) throw new Error('timed out');
      collected.set({ collector: name }, 1);
    } catch (error) {
      log.warn({ collector: name, error: messageOf(error) }, 'cannot collect metrics');
      for (const gauge of gauges) gauge.reset();
      collected.set({ collector: name }, 0);
    }
  };
}
