import { Gauge } from 'prom-client';
import type { Settings } from '../config/settings.ts';
import type { Host } from '../host/host.ts';
import { type Leftover, scanHost } from '../host/scan.ts';
import type { Collector } from './collector.ts';

const leftovers = new Gauge({
  name: 'unmoor_leftovers',
  help: 'What "unmoor scan" finds on this host',
  labelNames: ['host', 'kind'],
});

export function leftoverCollector(settings: Settings, openHost: () => Promise<Host>): Collector {
  let own: Host | undefined;
  let last: { at: number; findings: Leftover[] } | undefined;
  async function collect(): Promise<void> {
    if (!last || performance.now() - last.at >= settings.monitoring.scan_interval) {
      if (!own) own = await openHost();
      last = { findings: await scanHost(own), at: performance.now() };
      // Closing frees the device agent's memory. An agent that may be stuck is kept, or each scan would leave one more.
      if (!last.findings.some(({ kind }) => kind === 'd-state')) own.machine.close();
    }
    const { host } = settings.DEFAULT;
    leftovers.reset();
    // So that a clean host has a series too.
    leftovers.set({ host, kind: 'pathless-map' }, 0);
    for (const { kind } of last.findings) leftovers.inc({ host, kind });
  }
  return { name: 'leftovers', gauges: [leftovers], collect };
}
