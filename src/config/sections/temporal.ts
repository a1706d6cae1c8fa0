import { z } from 'zod';
import { count, endpoint, path } from '../values.ts';

export const temporalSection = z.strictObject({
  address: endpoint(7233).prefault('127.0.0.1:7233'),
  namespace: z.string().default('default'),
  /** The embedded server's binary and Web UI port. The port defaults to the server's plus 1000. */
  binary: path.optional(),
  ui_port: count.optional(),
});
