// Who is admitted, and for how long.
import { appendFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { hostQueue } from '../../src/contract/messages.ts';
import { examineTemporal } from '../../src/doctor/temporal.ts';
import { holderOf } from '../../src/gateway/holder.ts';
import { Revocations } from '../../src/gateway/revocations.ts';
import { freePort } from '../../src/util/ports.ts';
import { checkTemporal } from '../../src/work/connection.ts';
import { lastPolls } from '../../src/work/control-presence.ts';
import { silent } from '../support/compute-rig.ts';
import { type Deployment, deploy } from '../support/deployment.ts';
import { authority, tlsEndpoint } from '../support/tls.ts';
import { frame, type GatewayRig, gatewayRig, type Holder, pollRequest, rawCall, SERVICE } from './rig.ts';

let cloud: Deployment;
let rig: GatewayRig;
beforeAll(async () => {
  cloud = await deploy();
  rig = await gatewayRig(cloud);
  await rig.start();
});
afterAll(async () => {
  await rig.close();
  await cloud.close();
});

const DAY_MS = 86_400_000;
const SOON = { timeout: 15_000 };
const logged = (fields: object) => expect.poll(() => rig.lines, SOON).toContainEqual(expect.objectContaining(fields));

/** A connection with a long poll on it. */
function polling(holder: Holder, host: string) {
  const session = holder.connect();
  void rawCall(session, `${SERVICE}/PollActivityTaskQueue`, frame(pollRequest(host)), { 'grpc-timeout': '70S' });
  return session;
}

test.for([
  [{ CN: 'compute-1.example.org' }, { role: 'host', name: 'compute-1.example.org' }],
  [{ CN: 'compute-1', OU: 'Operations' }, { role: 'host' }],
  [{ CN: 'Alice Example', OU: ['Operations', 'unmoor-read-only'] }, { role: 'read-only' }],
  [{ CN: 'controller-2', OU: 'unmoor-full' }, { role: 'full' }],
  [{ CN: 'alice', OU: 'Unmoor-Full' }, { fault: expect.stringContaining('OU=unmoor-full') }],
  [{ CN: 'alice', OU: ['unmoor-read-only', 'unmoor-full'] }, { fault: expect.stringContaining('one role') }],
  [{ CN: ['compute-1', 'compute-2'] }, { fault: expect.stringContaining('exactly one') }],
  [{}, { fault: expect.stringContaining('exactly one') }],
  [{ CN: 'compute-1:a' }, { fault: expect.stringContaining('not a host name') }],
  [{ CN: "a' OR 'b" }, { fault: expect.stringContaining('not a host name') }],
])('the subject %j is read as %j', ([subject, expected]) => {
  expect(holderOf({ subject })).toMatchObject(expected);
});

test('nobody is admitted without a good certificate from the CA', async () => {
  const { settings } = await rig.holder('compute-1');
  await checkTemporal(settings);
  const without = { ...settings, temporal: { ...settings.temporal, cert_file: undefined, key_file: undefined } };
  await expect(checkTemporal(without)).rejects.toThrow('over TLS');
  await logged({ msg: 'refused a connection', reason: 'ERR_SSL_PEER_DID_NOT_RETURN_A_CERTIFICATE' });

  const stranger = await rig.holder('compute-1', { unit: 'unmoor-full' }, await authority(cloud.dir, 'other'));
  await expect(checkTemporal(stranger.settings)).rejects.toThrow('over TLS');
  await logged({ msg: 'refused a connection', reason: 'UNABLE_TO_VERIFY_LEAF_SIGNATURE' });

  const mistyped = await rig.holder('alice', { unit: 'unmoor-admin' });
  await expect(checkTemporal(mistyped.settings)).rejects.toThrow('must name one role at most');
});

test("revoking one certificate cuts its open connections, and spares the same host's new one", async () => {
  const [old, renewed] = [await rig.holder('compute-2'), await rig.holder('compute-2')];
  const operator = await rig.holder('bob', { unit: 'unmoor-full' });
  const sessions = [old, operator, renewed].map((holder) => polling(holder, 'compute-2'));
  await expect.poll(() => lastPolls(cloud.client, hostQueue('compute-2'), 'activity')).not.toEqual([]);
  for (const { serial } of [old, operator]) await logged({ msg: 'admitted a connection', serial });

  old.revoke();
  operator.revoke();
  await expect.poll(() => sessions.map(({ destroyed }) => destroyed), SOON).toEqual([true, true, false]);
  await logged({ msg: 'cut a connection', serial: old.serial, client: 'host compute-2' });
  await expect(checkTemporal(old.settings)).rejects.toThrow(`serial ${old.serial}, has been revoked`);
  await checkTemporal(renewed.settings);
});

test('a connection does not outlast its certificate', async () => {
  const brief = await rig.holder('compute-3', { notAfterDate: new Date(Date.now() + DAY_MS) });
  const session = polling(brief, 'compute-3');
  await logged({ msg: 'admitted a connection', serial: brief.serial });
  const { now } = Date;
  const later = vi.spyOn(Date, 'now').mockImplementation(() => now() + 2 * DAY_MS);
  onTestFinished(() => later.mockRestore());
  await expect.poll(() => session.destroyed, SOON).toBe(true);
  await logged({ serial: brief.serial, reason: 'its certificate has expired' });
});

test('a damaged or lost file of revocations lets nobody back in', () => {
  const file = join(cloud.dir, 'other-revoked');
  expect(() => new Revocations(file, true, silent)).toThrow('ENOENT');
  const revocations = new Revocations(file, false, silent);
  const revokedAfter = (change: () => void) => {
    change();
    revocations.refresh();
    return ['0A1B', '2C', '3D'].filter((serial) => revocations.has(serial));
  };
  const asTyped = '\uFEFF# stolen\r\nserial=0A1B # compute-1\r\n\r\n 00:2c\n';
  expect(revokedAfter(() => writeFileSync(file, asTyped))).toEqual(['0A1B', '2C']);
  expect(revokedAfter(() => rmSync(file))).toEqual(['0A1B', '2C']);
  expect(revokedAfter(() => appendFileSync(file, 'compute-1\n3d\n'))).toEqual(['0A1B', '2C', '3D']);
  expect(() => new Revocations(file, false, silent)).toThrow('line 1: must be a serial number');
  expect(revokedAfter(() => writeFileSync(file, '2C'))).toEqual(['2C']);
});

test.for([
  ['compute-1', undefined, 'ok', 'it is for compute-1'],
  ['compute-10', undefined, 'fail', 'is for compute-10, but this host is compute-1, so the gateway refuses'],
  ['compute-1', 'unmoor-full', 'warn', 'has the full role'],
  ['compute-1', 'unmoor-read-only', 'fail', 'is read-only'],
])('doctor on compute-1 judges a certificate for %s, %s as %s', async ([name, unit, state, message]) => {
  const checks = await examineTemporal((await rig.holder(name, { unit })).settings, true);
  const found = checks.find(({ check }) => check === 'host certificate');
  expect(found).toMatchObject({ state, message: expect.stringContaining(message) });
});

test("doctor only warns of another host's certificate if no gateway is there yet", async () => {
  const { settings } = await rig.holder('compute-10');
  const { address, close } = await tlsEndpoint(cloud.port, { ...settings.gateway, clientCa: settings.gateway.ca_file });
  onTestFinished(close);
  const temporal = { ...settings.temporal, address: { host: '127.0.0.1', address } };
  expect(await examineTemporal({ ...settings, temporal }, true)).toContainEqual(
    expect.objectContaining({
      check: 'host certificate',
      state: 'warn',
      fix: expect.stringContaining('CN=compute-1 '),
    }),
  );
});

/** Another gateway with the same certificates, and a host that uses it. */
async function gatewayTo(temporal: object) {
  const base = cloud.settings();
  const port = await freePort();
  const listen = { host: '127.0.0.1', port, address: `127.0.0.1:${port}` };
  await rig.start({ ...base, temporal: { ...base.temporal, ...temporal }, gateway: { ...base.gateway, listen } });
  const { settings } = await rig.holder('compute-1');
  return { ...settings, temporal: { ...settings.temporal, address: listen } };
}

test('the gateway reaches a Temporal that wants its own certificate and API key', async () => {
  const theirs = await authority(cloud.dir, 'upstream');
  const server = { ...(await theirs.issue('temporal')), clientCa: theirs.ca_file, apiKey: 'sesame' };
  const { address, close } = await tlsEndpoint(cloud.port, server);
  onTestFinished(close);
  const api_key_file = join(cloud.dir, 'api-key');
  writeFileSync(api_key_file, 'sesame');
  const tls = { ca_file: theirs.ca_file, server_name: 'temporal', ...(await theirs.issue('gateway')) };
  const upstream = { address: { host: '127.0.0.1', address }, ...tls };
  await checkTemporal(await gatewayTo({ ...upstream, api_key_file }));
  await expect(checkTemporal(await gatewayTo(upstream))).rejects.toThrow('does not admit');
});

test('a host is told when it is Temporal that is down, and not the gateway', async () => {
  const address = { host: '127.0.0.1', address: `127.0.0.1:${await freePort()}` };
  await expect(checkTemporal(await gatewayTo({ address }))).rejects.toThrow('is running, but cannot reach Temporal');
});

test('a mistake in its settings stops the gateway, and is named', async () => {
  const base = cloud.settings();
  const start = (gateway: object) => rig.start({ ...base, gateway: { ...base.gateway, ...gateway } });
  await expect(start({})).rejects.toThrow(`cannot listen on ${rig.listen}: EADDRINUSE`);
  await expect(start({ listen: base.temporal.address })).rejects.toThrow('must name Temporal itself');
  await expect(start({ key_file: undefined })).rejects.toThrow('does not hold an unencrypted private key');
  await expect(start({ ca_file: join(cloud.dir, 'none.pem') })).rejects.toThrow('none.pem: ENOENT');
  await expect(start({ revoked_file: join(cloud.dir, 'none') })).rejects.toThrow('none: ENOENT');
});
