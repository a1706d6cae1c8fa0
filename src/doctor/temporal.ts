import type { Client, Connection } from '@temporalio/client';
import type { Settings } from '../config/settings.ts';
import { messageOf } from '../util/errors.ts';
import { isLoopback } from '../util/ports.ts';
import { checkTemporal, connectionOptions, readCertificate, withClient } from '../work/connection.ts';
import { missingSearchAttributes } from '../work/search-attributes.ts';
import { INDEXED_VALUE_TYPE } from '../work/temporal-enums.ts';
import { certificateFits, certifiedRole } from './certificate.ts';
import { type CheckResult, check, type Diagnosis, fail, ok, skipped, warn } from './check.ts';
import { examineWorkers } from './workers.ts';

const DAY_MS = 86_400_000;
const ACCESS = 'Let this client use the namespace.';

export async function examineTemporal(settings: Settings, isHost: boolean): Promise<Diagnosis[]> {
  const { cert_file } = settings.temporal;
  const server = await check('temporal', 'See [temporal] in docs/configuration.md.', () => reachable(settings));
  const certificate = cert_file ? await check('certificate', 'Correct cert_file.', () => unexpired(cert_file)) : [];
  if (server.some(({ state }) => state === 'fail')) {
    return [...server, ...certificate, { check: 'workers', ...skipped('they are known only to Temporal') }];
  }
  const { host } = settings.DEFAULT;
  const rest = await withClient(settings, (client) =>
    Promise.all([
      cert_file && isHost ? check('host certificate', ACCESS, () => certificateFits(client, cert_file, host)) : [],
      check('search attributes', ACCESS, () => searchable(client)),
      workers(client, settings, isHost),
    ]),
  );
  return [...server, ...certificate, ...rest.flat()];
}

async function workers(client: Client, { DEFAULT, temporal }: Settings, isHost: boolean): Promise<Diagnosis[]> {
  if (temporal.cert_file && certifiedRole(temporal.cert_file) === 'read-only') {
    return [{ check: 'workers', ...skipped('a read-only certificate cannot give them a task to try') }];
  }
  try {
    return await examineWorkers(client, DEFAULT.host, isHost);
  } catch (error) {
    // The SDK's own message says only which call failed.
    const cause = error instanceof Error && error.cause ? `: ${messageOf(error.cause)}` : '';
    return [{ check: 'workers', ...fail(messageOf(error) + cause, ACCESS) }];
  }
}

async function reachable(settings: Settings): Promise<CheckResult> {
  await checkTemporal(settings);
  const { address, namespace } = settings.temporal;
  const { tls } = connectionOptions(settings);
  const where = `namespace ${namespace} at ${address.address}`;
  if (tls || isLoopback(address.host)) return ok(`${where}${tls ? ', over TLS' : ''}`);
  return warn(`${where} is reached in plaintext`, 'Set up TLS as docs/security.md says, and unset allow_plaintext.');
}

function unexpired(file: string): CheckResult {
  const end = new Date(readCertificate(file).parsed.validTo);
  const left = end.getTime() - Date.now();
  const message = `${file} ${left > 0 ? 'expires' : 'expired'} on ${end.toISOString().slice(0, 10)}`;
  if (left > 30 * DAY_MS) return ok(message);
  const fix = 'Renew it, and restart the worker.';
  return left > 0 ? warn(message, fix) : fail(message, fix);
}

async function searchable({ connection, options }: Client): Promise<CheckResult> {
  const missing = await missingSearchAttributes(connection as Connection, options.namespace);
  if (missing.length === 0) return ok('all are registered');
  const flags = missing.map(({ name, type }) => `--name ${name} --type ${INDEXED_VALUE_TYPE[type].cliName}`);
  return fail(
    `missing: ${missing.map(({ name }) => name).join(', ')}`,
    `Start a control worker, or run: temporal operator search-attribute create -n ${options.namespace} ${flags.join(' ')}`,
  );
}
