import { z } from 'zod';
import { count, endpoint, flag, path } from '../values.ts';

export const temporalSection = z
  .strictObject({
    address: endpoint(7233).prefault('127.0.0.1:7233'),
    namespace: z.string().default('default'),
    /** On by itself when any of the next five is set. */
    tls: flag.optional(),
    ca_file: path.optional(),
    cert_file: path.optional(),
    key_file: path.optional(),
    server_name: z.string().optional(),
    api_key_file: path.optional(),
    /** Permits a connection without TLS beyond loopback. */
    allow_plaintext: flag.default(false),
    /** The embedded server's binary and Web UI port. The port defaults to the server's plus 1000. */
    binary: z.string().optional(),
    ui_port: count.optional(),
  })
  .refine(({ cert_file, key_file }) => !cert_file === !key_file, 'cert_file and key_file go together')
  .refine(
    ({ tls, ca_file, cert_file, server_name }) => tls !== false || !(ca_file || cert_file || server_name),
    'tls is false, so ca_file, cert_file and server_name would be ignored',
  );
