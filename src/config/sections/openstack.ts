import { z } from 'zod';
import { path } from '../values.ts';

export const openstackSection = z.strictObject({
  /** The entry of clouds.yaml. Unset, the `OS_*` variables are used, or else the file's only entry. */
  cloud: z.string().optional(),
  clouds_file: path.optional(),
  /** The entry whose token is sent when Cinder asks for a service token. Unset, `cloud`'s own is sent. */
  service_cloud: z.string().optional(),
});
