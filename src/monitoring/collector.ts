import type { Gauge } from 'prom-client';

/** Sets gauges from a source that may fail or hang. */
export interface Collector {
  name: string;
  gauges: Gauge[];
  collect(): Promise<void>;
}
