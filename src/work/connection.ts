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
import { isComputeHost } from '../config/this-machine.ts';
import { InputError, messageOf, UnavailableError } from '../util/errors.ts';
import { readText } from '../util/files.ts';
import { isLoopback } from '../util/ports.ts';
import { GRPC_STATUS } from './temporal-enums.ts';

/** For a command that makes a call for each of many workflows. More would only queue in Temporal, ahead of other work. */
export const CALLS_AT_ONCE = 4;

const CONNECT_TIMEOUT_MS = 3000;
const CHECK_TIMEOUT_MS = 5000;

const RETRY_POLICY = {
  maxAttempts: 15,
  initialBackoff: '0.1s',
  maxBackoff: '2s',
  backoffMultiplier: 2,
  retryableStatusCodes: ['UNAVAILABLE', 'RESOURCE_EXHAUSTED', 'ABORTED', 'UNKNOWN'],
};

/** Time limits for a command's calls, retries included. Waiting for a result is a long poll, so it gets longer. */
const COMMAND_CALLS = {
  methodConfig: [
    { name: [{}], timeout: '10s', retryPolicy: RETRY_POLICY },
    {
      name: [{ service: 'temporal.api.workflowservice.v1.WorkflowService', method: 'GetWorkflowExecutionHistory' }],
      timeout: '70s',
      retryPolicy: RETRY_POLICY,
    },
  ],
};

/** Thrown before any request has been sent. */
export class TemporalUnreachable extends UnavailableError {}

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
    tls: secure ? tlsConfig(temporal) : false,
    apiKey: api_key_file && readApiKey(api_key_file),
  };
}

function tlsConfig({ ca_file, cert_file, key_file, server_name }: TemporalSettings): TLSConfig {
  const config: TLSConfig = { serverNameOverride: server_name };
  if (ca_file) config.serverRootCACertificate = readCertificate(ca_file).pem;
  if (cert_file && key_file) config.clientCertPair = readKeyPair(cert_file, key_file);
  return config;
}

export function readKeyPair(certFile: string, keyFile: string): { crt: Buffer; key: Buffer } {
  const cert = readCertificate(certFile);
  const key = readPem(keyFile, 'an unencrypted private key', createPrivateKey);
  if (!cert.parsed.checkPrivateKey(key.parsed)) throw new InputError(`${keyFile} is not the key of ${certFile}`);
  return { crt: cert.pem, key: key.pem };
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
    const fault = (message: string): Error => new TemporalUnreachable(message, { cause });
    if (code === GRPC_STATUS.notFound) throw fault(`Temporal at ${address.address} has no namespace "${namespace}"`);
    if (code === GRPC_STATUS.unauthenticated || code === GRPC_STATUS.permissionDenied) {
      const why = details.trim() ? ` (${details.trim()})` : '';
      throw fault(`Temporal at ${address.address} does not admit this client${why}. Check its API key or certificate.`);
    }
    const advice = options.tls
      ? ` over TLS (${details.trim()}). Check the address and the TLS files in [temporal].`
      : `. ${adviceWithoutTls(settings, code)}`;
    throw fault(`no Temporal answers at ${address.address}${advice}`);
  } finally {
    await probe.close();
  }
}

/** A second Temporal, started on a compute host, would take requests that no control worker ever sees. */
function adviceWithoutTls(settings: Settings, code: number | undefined): string {
  if (code === GRPC_STATUS.deadlineExceeded) return 'It is frozen, overloaded or behind a firewall.';
  if (isLoopback(settings.temporal.address.host) && !isComputeHost(settings)) {
    return 'Start one with "unmoor serve", or set TEMPORAL_ADDRESS.';
  }
  return "Check that the cloud's Temporal is running, and that [temporal] address or TEMPORAL_ADDRESS names it.";
}

/**
 * Runs a command's `work` with a connected client. Whatever goes wrong with Temporal becomes an UnavailableError.
 * Histories show `identity` as the sender of each signal, cancellation and termination.
 */
export async function withClient<T>(
  settings: Settings,
  work: (client: Client) => Promise<T>,
  identity?: string,
): Promise<T> {
  await checkTemporal(settings);
  const { address, namespace } = settings.temporal;
  const options = clientOptions(settings);
  const channelArgs = {
    ...options.channelArgs,
    'grpc.service_config': JSON.stringify(COMMAND_CALLS),
    'grpc-node.retry_max_attempts_limit': RETRY_POLICY.maxAttempts,
  };
  // gRPC's own retries replace the SDK's, which have no time limit and throw from a timer once the channel is closed.
  const connection = Connection.lazy({ ...options, channelArgs, interceptors: [] });
  try {
    return await work(new Client({ connection, namespace, ...(identity && { identity }) }));
  } catch (cause) {
    const status = grpcStatusOf(cause);
    if (!status || cause instanceof UnavailableError) throw cause;
    const what = isOutage(cause)
      ? 'stopped answering. Work that it had accepted continues when it is back. To check then: unmoor status'
      : `failed the request: ${status.details}`;
    throw new UnavailableError(`Temporal at ${address.address} ${what}`, { cause });
  } finally {
    await connection.close();
  }
}

/** Whether a call failed because this client may not make it. */
export function isDenied(error: unknown): boolean {
  return grpcStatusOf(error)?.code === GRPC_STATUS.permissionDenied;
}

/** Whether a call failed because Temporal did not answer it. */
export function isOutage(error: unknown): boolean {
  const code = grpcStatusOf(error)?.code;
  return code === GRPC_STATUS.unavailable || code === GRPC_STATUS.deadlineExceeded || code === GRPC_STATUS.cancelled;
}

function grpcStatusOf(error: unknown): { code: number; details: string } | undefined {
  if (isGrpcServiceError(error)) return error;
  return error instanceof Error ? grpcStatusOf(error.cause) : undefined;
}
