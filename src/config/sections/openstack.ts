import { z } from 'zod';
import { path } from '../values.ts';

export const openstackSection = z.strictObject({
  cloud: z.string().optional(),
  clouds_file: path.optional(),
});
