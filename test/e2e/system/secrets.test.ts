import { randomUUID } from 'node:crypto';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { hookSocketPath } from '../../../src/nova-hook/journal.ts';
import { connectionInfo } from '../../host/scenarios/volumes.ts';
import { type Rig, startRig } from '../../support/operator-rig.ts';

const CHAP = { auth_method: 'CHAP', auth_username: 'planted-chap-user', auth_password: 'planted-chap-secret' };

const payloadsAsText = (key, value) => (key === 'data' ? Buffer.from(value, 'base64').toString() : value);

let rig: Rig;
beforeAll(async () => {
  rig = await startRig({ DEFAULT: { log_level: 'debug' } });
});
afterAll(() => rig.close());

test('no planted secret is in any history, log, metric, state file or output', async () => {
  const { cloud, unisphere, openstack, array, kernel } = rig;
  const outputs: string[] = [];
  const run = async (args: string[], input?: string) => {
    const { exitCode, all } = await cloud.cli(args, { input });
    outputs.push(all);
    return exitCode;
  };
  const withChap = ({ volumeId, addresses }) => connectionInfo({ id: volumeId, addresses }, CHAP);

  // By the command line: a good file, a malformed one and an invalid one.
  const info = JSON.stringify(withChap(rig.volume()));
  const detach = ['detach', '--connection-info', '-', '--wait', '60'];
  expect(await run(detach, info)).toBe(0);
  expect(await run(detach, info.slice(0, -1))).toBe(2);
  expect(await run(detach, info.replace('"target_luns":[', '"target_luns":[7,'))).toBe(2);

  // By the Nova hook's socket, as from a hook that failed to drop them.
  const hooked = rig.volume();
  const volumes = [{ volumeId: hooked.volumeId, generation: 0, wwid: hooked.wwid, connectionInfo: withChap(hooked) }];
  const request = { format: 1, op: 'detach', flow: 'delete', instance: randomUUID(), ticket: randomUUID() };
  const line = JSON.stringify({ ...request, requestedAt: Date.now(), waitMs: 60_000, volumes });
  for (const sent of [line, line.slice(0, -1)]) {
    outputs.push(await text(connect(hookSocketPath(cloud.settings())).end(`${sent}\n`)));
  }
  await expect.poll(hooked.paths).toBe(0);

  // From Cinder's attachment, through a rollback that meets errors from Cinder and Unisphere on its way.
  const attached = rig.volume();
  const instance = openstack.state.addServer('failed-build');
  const flat = { driver_volume_type: 'iscsi', volume_id: attached.volumeId, ...withChap(attached).data };
  openstack.state.attach({ instance, volumeId: attached.volumeId, host: 'compute-1', connectionInfo: flat }, true);
  openstack.state.storage.unmap = () => kernel.unexport(attached.wwid);
  openstack.intercept(/^DELETE .*attachments/, () => ({ status: 500, body: 'trouble' }), 2);
  unisphere.intercept(/^(PUT|DELETE)/, () => 'drop', 1);
  unisphere.intercept(/^GET .*volume/, () => ({ status: 500, body: 'trouble' }), 1);
  expect(await run(['rollback', instance, '--wait', '120'])).toBe(0);
  expect(array.volumes.has(attached.device)).toBe(false);

  // And with both passwords rejected.
  const secrets = [unisphere.password, openstack.password, ...openstack.tokens.keys(), 'planted-chap'];
  secrets.push(Buffer.from(`${unisphere.login}:${unisphere.password}`).toString('base64'));
  unisphere.password = 'changed';
  openstack.users.clear();
  expect(await run(['delete', rig.volume().volumeId, '--array', array.serial, '--skip-cinder-check'])).toBe(3);
  expect(await run(['doctor'])).toBe(1);
  await run(['status', '--json']);

  const histories: string[] = [];
  for await (const { history } of cloud.client.workflow.list().intoHistories()) {
    histories.push(JSON.stringify(history, payloadsAsText));
  }
  const stateDir = join(cloud.dir, 'state');
  const files = readdirSync(stateDir, { recursive: true, encoding: 'utf8' })
    .map((name) => join(stateDir, name))
    .filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile());
  const places = {
    histories: histories.join(),
    log: rig.worker.log(),
    outputs: outputs.join(),
    state: files.map((path) => readFileSync(path, 'latin1')).join(),
    metrics: await (await rig.get('/metrics')).text(),
  };
  for (const [place, content] of Object.entries(places)) {
    // Each must hold what is no secret, or the search proves nothing.
    expect(content.includes(place === 'metrics' ? array.serial : attached.volumeId), place).toBe(true);
    expect(
      secrets.filter((secret) => content.includes(secret)),
      place,
    ).toEqual([]);
  }
});
