// Reaching Temporal, for the command line and for workers.
import { createPrivateKey, X509Certificate } from 'node:crypto';
import {
  Client,
  type ConnectionOptions as ClientConnectionOptions,
  Connection,
  isGrpcServiceError,
  type TLSConfig,
} from '@temporalio/client';
import type { Settings } from '../config/settings.ts';
import { isLoopback } from '../config/values.ts';
import { InputError, messageOf, UnavailableError } from '../errors.ts';
import { readText } from '../files.ts';

const CONNECT_TIMEOUT_MS = 3000;
const CHECK_TIMEOUT_MS = 5000;
const GRPC = { notFound: 5, permissionDenied: 7, unauthenticated: 16 };

type TemporalSettings = Settings['temporal'];

export interface ConnectionOptions {
  address: string;
  tls: TLSConfig | false;
  apiKey?: string;
}

export function connectionOptions({ temporal }: Settings): ConnectionOptions {
  const { address, ca_file, cert_file, server_name, api_key_file } = temporal;
  const secure = temporal.tls ?? Boolean(ca_file || cert_file || server_name || api_key_file);
  if (!secure && !isLoopback(address.host) && !temporal.allow_plaintext) {
    throw new InputError(
      `refusing plaintext to Temporal at ${address.address}: whoever can alter that traffic can remove volumes. In [temporal], set ca_file, cert_file and key_file, or tls = true, or allow_plaintext = true.`,
    );
  }
  return {
    address: address.address,
    tls: secure && tlsConfig(temporal),
    apiKey: api_key_file && readApiKey(api_key_file),
  };
}

function tlsConfig({ ca_file, cert_file, key_file, server_name }: TemporalSettings): TLSConfig {
  const config: TLSConfig = { serverNameOverride: server_name };
  if (ca_file) config.serverRootCACertificate = readCertificate(ca_file).pem;
  if (cert_file && key_file) {
    const cert = readCertificate(cert_file);
    const key = readPem(key_file, 'an unencrypted private key', createPrivateKey);
    if (!cert.parsed.checkPrivateKey(key.parsed)) throw new InputError(`${key_file} is not the key of ${cert_file}`);
    config.clientCertPair = { crt: cert.pem, key: key.pem };
  }
  return config;
}

export function readCertificate(file: string): { pem: Buffer; parsed: X509Certificate } {
  return readPem(file, 'a certificate', (pem) => new X509Certificate(pem));
}

/** Left to gRPC, a bad file would look like a server that is down. */
function readPem<T>(file: string, what: string, parse: (pem: Buffer) => T): { pem: Buffer; parsed: T } {
  const pem = Buffer.from(readText(file));
  try {
    return { pem, parsed: parse(pem) };
  } catch {
    throw new InputError(`${file} does not hold ${what} in PEM form`);
  }
}

/** gRPC's own complaint about a bad header would quote the key. */
function readApiKey(file: string): string {
  const key = readText(file).trim();
  if (!/^[!-~]+$/.test(key)) throw new InputError(`${file} must hold the API key alone, on one line`);
  return key;
}

function clientOptions(settings: Settings): ClientConnectionOptions {
  return {
    ...connectionOptions(settings),
    connectTimeout: CONNECT_TIMEOUT_MS,
    // Workers ignore http_proxy, and a command must reach the server that they reach.
    channelArgs: { 'grpc.max_reconnect_backoff_ms': 2000, 'grpc.enable_http_proxy': 0 },
  };
}

/** A client that connects on first use, for services that must start while Temporal is down. */
export function lazyClient(settings: Settings): Client {
  return new Client({ connection: Connection.lazy(clientOptions(settings)), namespace: settings.temporal.namespace });
}

/** Resolves if Temporal answers, admits this client and has the namespace. Otherwise says which, within seconds. */
export async function checkTemporal(settings: Settings): Promise<void> {
  const { address, namespace } = settings.temporal;
  const options = clientOptions(settings);
  // Without the SDK's retries, which would turn every cause into "deadline exceeded".
  const probe = Connection.lazy({ ...options, interceptors: [] });
  try {
    await probe.withDeadline(Date.now() + CHECK_TIMEOUT_MS, () =>
      probe.workflowService.describeNamespace({ namespace }),
    );
  } catch (cause) {
    const { code, details } = isGrpcServiceError(cause) ? cause : { code: undefined, details: messageOf(cause) };
    const fault = (message: string): Error => new UnavailableError(message, { cause });
    if (code === GRPC.notFound) throw fault(`Temporal at ${address.address} has no namespace "${namespace}"`);
    if (code === GRPC.unauthenticated || code === GRPC.permissionDenied) {
      throw fault(`Temporal at ${address.address} does not admit this client. Check its API key or certificate.`);
    }
    const advice = options.tls
      ? ` over TLS (${details.trim()}). Check the address and the TLS files in [temporal].`
      : '. Start one with "unmoor serve", or set TEMPORAL_ADDRESS.';
    throw fault(`no Temporal answers at ${address.address}${advice}`);
  } finally {
    await probe.close();
  }
}

/** Runs `work` with a connected client. */
export async function withClient<T>(settings: Settings, work: (client: Client) => Promise<T>): Promise<T> {
  await checkTemporal(settings);
  const client = lazyClient(settings);
  try {
    return await work(client);
  } finally {
    await client.connection.close();
  }
}
