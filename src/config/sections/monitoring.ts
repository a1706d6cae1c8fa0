import { z } from 'zod';
import { endpoint } from '../values.ts';

export const monitoringSection = z.strictObject({
  listen: endpoint(9464).optional(),
});
