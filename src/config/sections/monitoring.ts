import { z } from 'zod';
import { duration, endpoint, unlessOff } from '../values.ts';

export const monitoringSection = z.strictObject({
  /** Where /metrics and /healthz are served. */
  listen: unlessOff(endpoint(9464)),
  /** The least time between two scans for leftovers, each of which queries every path's target. */
  scan_interval: duration.default(300_000),
});
