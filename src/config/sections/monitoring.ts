import { z } from 'zod';
import { duration, endpoint } from '../values.ts';

export const monitoringSection = z.strictObject({
  /** Where /metrics and /healthz are served. */
  listen: endpoint(9464).optional(),
  /** The least time between two looks for leftovers, each of which asks every path's target. */
  scan_interval: duration.default(300_000),
});
