import { z } from 'zod';
import { path } from '../values.ts';

export const novaHookSection = z.strictObject({
  socket: path.optional(),
});
