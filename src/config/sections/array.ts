import { z } from 'zod';
import { count, duration, flag, path, serviceConfig, unlessOff } from '../values.ts';

const timerDuration = duration.refine((ms) => ms > 0 && ms < 2 ** 31, 'must be above 0 and below 24 days');

export const arraySection = z
  .strictObject({
    /** Where the arrays are configured. It is read again whenever it changes. */
    cinder_conf: serviceConfig.optional(),
    /** Whether Unisphere's certificate is checked. cinder.conf can't turn this off. */
    verify_certificates: flag.default(true),
    /** A CA to trust besides a backend's `driver_ssl_cert_path`. */
    ca_file: path.optional(),
    /** Requests in flight, per Unisphere and control worker. */
    max_reads: count.default(5),
    max_writes: count.default(4),
    read_timeout: timerDuration.default(30_000),
    /** Covers the job too, if Unisphere answers with one. */
    write_timeout: timerDuration.default(300_000),
    /** The bounds of the time between two polls of a link. */
    poll_interval: timerDuration.default(1000),
    max_poll_interval: timerDuration.default(60_000),
    /** A wait longer than this is reported as blocked, but continues. */
    wait_deadline: unlessOff(duration),
    /** How long a Unisphere that can't be refreshed must have answered before it takes over from another. */
    failover_settle: duration.default(300_000),
    /** How long to wait after a rejected login before trying the same password again. */
    login_retry: timerDuration.default(900_000),
  })
  .refine((array) => array.poll_interval <= array.max_poll_interval, 'poll_interval must not exceed max_poll_interval');
