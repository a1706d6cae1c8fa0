import { z } from 'zod';
import { duration, flag, path } from '../values.ts';

export const cinderHookSection = z.strictObject({
  /** Where the control worker listens: by default `cinder-hook.sock` in /run/unmoor, or in a changed `state_dir`. */
  socket: path.optional(),
  /** cinder-volume's group, by name or number. It may use the socket. */
  group: z.string().default('cinder'),
  /** Keep the volume in Cinder until its device is gone, rather than until Temporal has the delete. */
  wait: flag.default(false),
  /** How long the array may take over the checks before acceptance. After that, the workflow alone makes them. */
  check_timeout: duration.default(1500),
  /** How long Temporal may take to accept a delete before Cinder's own code gets it. */
  accept_timeout: duration.default(5000),
  /** How long the delete of a snapshot waits for queued volumes that are linked to it, before it is reported busy. */
  snapshot_wait: duration.default(60_000),
  /** The longest that a thread of Cinder's waits, with `wait` or in a cascade. Cinder's own code waits as long. */
  max_wait: duration.default(600_000),
});
