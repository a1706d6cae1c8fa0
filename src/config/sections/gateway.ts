import { z } from 'zod';
import { endpoint, path } from '../values.ts';

export const gatewaySection = z.strictObject({
  listen: endpoint(7443).prefault('0.0.0.0'),
  /** The authority that signs the clients' certificates. */
  ca_file: path.default('/etc/unmoor/tls/ca.pem'),
  cert_file: path.default('/etc/unmoor/tls/gateway.pem'),
  /** Unset, the key is in `cert_file`. */
  key_file: path.optional(),
  /** Unset, it is `revoked` beside `ca_file`, and need not exist. */
  revoked_file: path.optional(),
});
