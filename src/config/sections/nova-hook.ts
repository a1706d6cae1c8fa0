import { z } from 'zod';
import { duration, path } from '../values.ts';

export const novaHookSection = z.strictObject({
  /** Where the host worker listens for the hook. The default is `nova-hook.sock` in the state directory. */
  socket: path.optional(),
  /** nova-compute's group, by name or number. It may use the socket and write the records. */
  group: z.string().default('nova'),
  /** Has no effect, since no detach waits for Temporal. A file written for unmoor 0.1 may still set it. */
  direct_after: duration.optional(),
  /** nova-compute's program name, by which the worker notices that it has started without the hook. */
  program: z.string().default('nova-compute'),
});
