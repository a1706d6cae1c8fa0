import { Gauge } from 'prom-client';
import type { Settings } from '../config/settings.ts';
import { type Finding, scanHost } from '../host/scan.ts';
import { localHost } from './local-host.ts';
import type { Collector } from './monitoring-server.ts';

const leftovers = new Gauge({
  name: 'unmoor_leftovers',
  help: 'What "unmoor scan" finds on this host',
  labelNames: ['host', 'kind'],
});

export function leftoverCollector(settings: Settings): Collector {
  let last: { at: number; findings: Finding[] } | undefined;
  async function collect(): Promise<void> {
    if (!last || performance.now() - last.at >= settings.monitoring.scan_interval) {
      // A device agent of its own, which ends with the scan and gives its memory back.
      const host = await localHost(settings);
      last = { findings: await scanHost(host).finally(() => host.machine.close()), at: performance.now() };
    }
    const { host } = settings.DEFAULT;
    leftovers.reset();
    // So that a clean host has a series too.
    leftovers.set({ host, kind: 'pathless-map' }, 0);
    for (const { kind } of last.findings) leftovers.inc({ host, kind });
  }
  return { name: 'leftovers', gauges: [leftovers], collect };
}
