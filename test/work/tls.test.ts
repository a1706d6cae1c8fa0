import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { loadSettings } from '../../src/config/settings.ts';
import { InputError } from '../../src/util/errors.ts';
import { connectionOptions, withClient } from '../../src/work/connection.ts';
import { type Deployment, deploy } from '../support/deployment.ts';
import { authority, tlsEndpoint } from '../support/tls.ts';

const API_KEY = 'planted-api-key-5c1d';

let cloud: Deployment;
let endpoints: Awaited<ReturnType<typeof tlsEndpoint>>[];
let mutual: Record<string, string>;
let keyed: Record<string, string>;
let stranger: Record<string, string>;
let files = 0;

function file(text: string) {
  const path = join(cloud.dir, `file-${files++}`);
  writeFileSync(path, text);
  return path;
}
const conf = (options: object) =>
  file(
    `[temporal]\n${Object.entries(options)
      .map((pair) => pair.join(' = '))
      .join('\n')}`,
  );
const settings = (options: object) => loadSettings({ config: conf(options) }, {});
const reach = (options: object) => withClient(settings(options), (client) => client.workflow.count());

beforeAll(async () => {
  cloud = await deploy();
  const [ours, theirs] = [await authority(cloud.dir, 'ours'), await authority(cloud.dir, 'theirs')];
  const server = await ours.issue('temporal.test');
  const trust = { ca_file: ours.ca_file, server_name: 'temporal.test' };
  endpoints = [
    await tlsEndpoint(cloud.port, { ...server, clientCa: ours.ca_file }),
    await tlsEndpoint(cloud.port, { ...server, apiKey: API_KEY }),
  ];
  mutual = { address: endpoints[0].address, ...trust, ...(await ours.issue('compute-1')) };
  keyed = { address: endpoints[1].address, ...trust, api_key_file: file(`\uFEFF${API_KEY}\r\n`) };
  stranger = { ca_file: theirs.ca_file, ...(await theirs.issue('compute-1')) };
});
afterAll(async () => {
  for (const endpoint of endpoints) endpoint.close();
  await cloud.close();
});

test.concurrent.for([
  ['a client certificate', () => mutual],
  ['an API key', () => keyed],
] as const)('a command and a worker reach Temporal over TLS with %s', async ([, options], { expect }) => {
  expect(await reach(options())).toMatchObject({ count: 0 });
  const state = join(cloud.dir, `state-${files++}`);
  const env = { UNMOOR_CONFIG: conf(options()), UNMOOR_STATE_DIR: state };
  writeFileSync(env.UNMOOR_CONFIG, `\n[cinder_hook]\nsocket = ${state}.sock`, { flag: 'a' });
  const control = await cloud.serve(['control'], { env });
  const pollers = () =>
    cloud.client.workflowService
      .describeTaskQueue({ namespace: 'default', taskQueue: { name: 'unmoor-control' } })
      .then(({ pollers }) => pollers.map(({ identity }) => identity).join());
  await expect.poll(pollers).toContain(`${control.pid}@`);
  expect(control.log()).not.toContain(API_KEY);
});

test.concurrent.for([
  ['no client certificate', () => ({ ...mutual, cert_file: '', key_file: '' }), /over TLS/],
  ["another authority's client certificate", () => ({ ...mutual, ...stranger, ca_file: mutual.ca_file }), /over TLS/],
  [
    'a server that it does not trust',
    () => ({ ...mutual, ca_file: stranger.ca_file }),
    /over TLS.*(unable to verify|self.signed)/,
  ],
  ['a server of another name', () => ({ ...mutual, server_name: 'other.test' }), /over TLS.*other\.test/],
  ['a wrong API key', () => ({ ...keyed, api_key_file: file('wrong') }), /does not admit this client/],
  ['an unknown namespace', () => ({ ...mutual, namespace: 'nova' }), /has no namespace "nova"/],
] as const)('a client with %s is told so', async ([, options, message]) => {
  await expect(reach(options())).rejects.toThrow(message);
});

// 0.0.0.0 is no loopback address, but leads to this test's own server.
test.concurrent.for([['status'], ['serve', 'control']])('plaintext beyond loopback is refused: %s', async (args) => {
  const result = await cloud.json(args, { env: { TEMPORAL_ADDRESS: `0.0.0.0:${cloud.port}` } });
  expect(result).toMatchObject({ exitCode: 2, error: expect.stringContaining('refusing plaintext') });
});

test.concurrent('plaintext beyond loopback must be asked for in so many words', async () => {
  const address = `0.0.0.0:${cloud.port}`;
  await expect(reach({ address, tls: false })).rejects.toThrow('refusing plaintext');
  expect(await reach({ address, allow_plaintext: true })).toMatchObject({ count: 0 });
});

test.for([
  [() => ({ ...mutual, key_file: '' }), /cert_file and key_file go together/],
  [() => ({ ...mutual, tls: false }), /would be ignored/],
  [() => ({ ...mutual, key_file: stranger.key_file }), /is not the key of/],
  [() => ({ ...mutual, ca_file: mutual.key_file }), /does not hold a certificate/],
  [() => ({ ...mutual, key_file: mutual.cert_file }), /does not hold an unencrypted private key/],
  [() => ({ ...mutual, ca_file: join(cloud.dir, 'absent') }), /cannot read .*absent: ENOENT/],
  [() => ({ ...keyed, api_key_file: file(`key = ${API_KEY}`) }), /^\S+ must hold the API key alone, on one line$/],
] as const)('a mistake in the TLS settings is named: %#', ([options, message]) => {
  expect(() => connectionOptions(settings(options()))).toThrow(InputError);
  expect(() => connectionOptions(settings(options()))).toThrow(message);
});

test('certificates saved on Windows work', async () => {
  const windows = (path: string) => file(`\uFEFF${readFileSync(path, 'utf8').replaceAll('\n', '\r\n')}`);
  const [ca_file, cert_file, key_file] = [mutual.ca_file, mutual.cert_file, mutual.key_file].map(windows);
  expect(await reach({ ...mutual, ca_file, cert_file, key_file })).toMatchObject({ count: 0 });
});
