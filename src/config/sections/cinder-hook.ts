import { z } from 'zod';
import { path } from '../values.ts';

export const cinderHookSection = z.strictObject({
  socket: path.optional(),
});
