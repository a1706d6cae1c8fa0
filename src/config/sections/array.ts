import { z } from 'zod';
import { path } from '../values.ts';

export const arraySection = z.strictObject({
  cinder_conf: path.optional(),
});
