import type { Client, Connection } from '@temporalio/client';
import { CONTROL_QUEUE, hostQueue } from '../../workflows/messages.ts';
import type { Settings } from '../config/settings.ts';
import { isLoopback } from '../config/values.ts';
import { checkTemporal, connectionOptions, readCertificate, withClient } from '../service/connection.ts';
import { missingSearchAttributes } from '../service/search-attributes.ts';
import { check, type Finding, fail, ok, skipped, type Verdict, warn } from './finding.ts';

const DAY_MS = 86_400_000;
/** Temporal lists a poller for five minutes, but a live one polls again every minute. */
const POLLED_WITHIN_MS = 90_000;
const QUEUE_TYPE = { workflow: 1, activity: 2 };
const ACCESS = 'Let this client read the namespace.';

export async function examineTemporal(settings: Settings, isHost: boolean): Promise<Finding[]> {
  const { cert_file } = settings.temporal;
  const server = await check('temporal', 'See [temporal] in docs/configuration.md.', () => reachable(settings));
  const certificate = cert_file ? await check('certificate', 'Correct cert_file.', () => unexpired(cert_file)) : [];
  if (server.some(({ state }) => state === 'fail')) {
    return [...server, ...certificate, { check: 'workers', ...skipped('they are known only to Temporal') }];
  }
  const { host } = settings.DEFAULT;
  const rest = await withClient(settings, (client) =>
    Promise.all([
      check('search attributes', ACCESS, () => searchable(client)),
      check('control worker', ACCESS, () => polled(client, CONTROL_QUEUE, 'control')),
      isHost ? check('host worker', ACCESS, () => polled(client, hostQueue(host), 'host')) : [],
    ]),
  );
  return [...server, ...certificate, ...rest.flat()];
}

async function reachable(settings: Settings): Promise<Verdict> {
  await checkTemporal(settings);
  const { address, namespace } = settings.temporal;
  const { tls } = connectionOptions(settings);
  const where = `namespace ${namespace} at ${address.address}`;
  if (tls || isLoopback(address.host)) return ok(`${where}${tls ? ', over TLS' : ''}`);
  return warn(`${where} is reached in plaintext`, 'Set up TLS as docs/security.md says, and unset allow_plaintext.');
}

function unexpired(file: string): Verdict {
  const end = new Date(readCertificate(file).parsed.validTo);
  const left = end.getTime() - Date.now();
  const message = `${file} ${left > 0 ? 'expires' : 'expired'} on ${end.toISOString().slice(0, 10)}`;
  return left > 30 * DAY_MS ? ok(message) : (left > 0 ? warn : fail)(message, 'Renew it, and restart the worker.');
}

async function searchable({ connection, options }: Client): Promise<Verdict> {
  const missing = await missingSearchAttributes(connection as Connection, options.namespace);
  if (missing.length === 0) return ok('all are registered');
  const flags = missing.map(
    ({ name, type }) => `--name ${name} --type ${type === 'KEYWORD' ? 'Keyword' : 'KeywordList'}`,
  );
  return fail(
    `missing: ${missing.map(({ name }) => name).join(', ')}`,
    `Start a control worker, or run: temporal operator search-attribute create -n ${options.namespace} ${flags.join(' ')}`,
  );
}

async function polled(client: Client, name: string, role: 'control' | 'host'): Promise<Verdict> {
  const { pollers } = await client.workflowService.describeTaskQueue({
    namespace: client.options.namespace,
    taskQueue: { name },
    taskQueueType: role === 'host' ? QUEUE_TYPE.activity : QUEUE_TYPE.workflow,
  });
  const live = pollers
    .filter(({ lastAccessTime }) => Date.now() - Number(lastAccessTime?.seconds) * 1000 < POLLED_WITHIN_MS)
    .map(({ identity }) => identity);
  if (live.length > 0) return ok(`${name} was polled in the last 90 s by ${live.join(', ')}`);
  return fail(`nothing polls ${name}`, `systemctl start unmoor-${role}, or: unmoor serve ${role}`);
}
