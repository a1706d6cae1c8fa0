import { z } from 'zod';
import { duration, path } from '../values.ts';

export const novaHookSection = z.strictObject({
  /** Where the host worker listens for the hook. The default is `nova-hook.sock` in the state directory. */
  socket: path.optional(),
  /** nova-compute's group, by name or number. It may use the socket and write the records. */
  group: z.string().default('nova'),
  /** How long a hook's detach may wait for Temporal or a control worker before the host worker does it directly. */
  direct_after: duration.default(5000),
  /** nova-compute's program name, by which the worker notices that it has started without the hook. */
  program: z.string().default('nova-compute'),
});
