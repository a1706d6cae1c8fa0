// The client against a Unisphere that misbehaves: no fault is ever taken for "gone" or for "done".
import { randomUUID } from 'node:crypto';
import { copyFileSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import type { SimulatedReply } from '../../src/sim/http.ts';
import { startUnisphere } from '../../src/sim/unisphere/server.ts';
import { deleteDevice, leaveGroups } from '../../src/vmax/delete/teardown.ts';
import { gate } from '../support/array-rig.ts';
import { blockedBy, direct, failoverTarget } from './direct.ts';

const never = () => new Promise<SimulatedReply>(() => undefined);
const html = (status: number) => ({ status, body: '<html><body>nginx</body></html>' });
const json = (status: number) => ({ status, body: { message: 'Could not find it' } });
const codeOf = (result: Promise<unknown>) =>
  result.then(Object, (error) => error).then((it) => it.blocker?.code ?? it.kind);

describe('a bad answer', () => {
  const REPLIES: [string, SimulatedReply, string][] = [
    ['500', json(500), 'unisphere-error'],
    ['429', json(429), 'unisphere-error'],
    ['an HTML 502', html(502), 'unisphere-error'],
    ["a proxy's 404", html(404), 'unisphere-error'],
    ['a sign-in page', html(200), 'unisphere-error'],
    ['a redirect', html(302), 'unisphere-error'],
    ['403', json(403), 'unisphere-forbidden'],
    ['a closed connection', 'drop', 'unisphere-unreachable'],
  ];
  test.for(REPLIES)('%s to a read is not "gone", and to a write is not "done"', async ([, reply, code], context) => {
    const { unisphere, volume, look, client, step } = await direct(context);
    const device = volume({ groups: [] });
    unisphere.intercept(/DELETE/, () => reply);
    await expect(deleteDevice(client(), step(device))).rejects.toHaveProperty('blocker');
    expect(unisphere.writes).toHaveLength(1);
    unisphere.intercept(/volume\//, () => reply);
    expect(await codeOf(look(device))).toBe(code);
  });

  test.for([/volume/, /volume\//])('a 404 for %s alone is not "gone"', async (paths, context) => {
    const { unisphere, volume, look } = await direct(context);
    unisphere.intercept(paths, () => json(404));
    expect(await codeOf(look(volume()))).toBe('unisphere-error');
  });

  test('a Unisphere that does not manage the array is named', async (context) => {
    const { ask } = await direct(context, { backend: { powermax_array: '000197800999' } });
    const asked = ask({ volumeId: randomUUID(), device: '0012A' });
    await expect(asked).rejects.toMatchObject(blockedBy('unisphere-error', '000197800999'));
  });

  test.for([84, 92] as const)('a real 404 is "gone" in the wording of API %i', async (api, context) => {
    const { ask } = await direct(context, { api });
    expect(await ask({ volumeId: randomUUID(), device: '0012A' })).toMatchObject({ kind: 'gone' });
  });

  test('a snapshot list that is missing is not "no snapshots"', async (context) => {
    const { array, unisphere, volume, look } = await direct(context);
    unisphere.intercept(/snapshot/, () => json(404));
    expect(await codeOf(look(array.addSnapshot(volume()).source))).toBe('unisphere-error');
  });

  test('a list without a count is complete only if its page is there and is not full', async (context) => {
    const { unisphere, ask } = await direct(context);
    const listing = (body: object) => {
      const end = unisphere.intercept(/volume/, () => ({ status: 200, body }));
      return codeOf(ask({ volumeId: randomUUID() })).finally(end);
    };
    expect(await listing({ resultList: { result: [] } })).toBe('gone');
    expect(await listing({ maxPageSize: 1, resultList: { result: [{ volumeId: '0012A' }] } })).toBe('unisphere-error');
    expect(await listing({})).toBe('unisphere-error');
  });

  test('after a 429, reads keep away for as long as they were told', async (context) => {
    const { unisphere, volume, look } = await direct(context);
    unisphere.intercept(/volume/, () => json(429), 1);
    await codeOf(look(volume()));
    const refused = unisphere.requests.length;
    expect(await codeOf(look(volume()))).toBe('ready');
    expect(unisphere.requests[refused].at - unisphere.requests[refused - 1].at).toBeGreaterThan(900);
  });

  test('a server that never answers costs a queue of reads one timeout', async (context) => {
    const { unisphere, volume, look } = await direct(context, { settings: { read_timeout: '1s' } });
    await expect.poll(() => codeOf(look(volume()))).toBe('ready');
    unisphere.requests.length = 0;
    unisphere.intercept(/./, never);
    const codes = await Promise.all(Array.from({ length: 40 }, () => codeOf(look(volume()))));
    expect(new Set(codes)).toEqual(new Set(['unisphere-unreachable']));
    expect(unisphere.requests.length).toBeLessThanOrEqual(5);
  });

  test('a write that times out after taking effect is not sent again', async (context) => {
    const { unisphere, volume, client, step } = await direct(context, { settings: { write_timeout: '300ms' } });
    const removal = step(volume({ groups: [] }));
    unisphere.intercept(/DELETE/, (_, proceed) => proceed().then(never));
    await expect.poll(() => codeOf(deleteDevice(client(), removal))).toBe('gone');
    expect(unisphere.writes).toHaveLength(1);
  });

  test('a job is followed through odd states and failed polls, and its failure is reported', async (context) => {
    const { array, unisphere, volume, client, step } = await direct(context, { alwaysJobs: true });
    unisphere.intercept(/job/, () => ({ status: 200, body: { jobId: '1', status: 'RETRIEVING_PICTURE' } }), 1);
    unisphere.intercept(/job/, () => html(503), 1);
    const [first, second] = [step(volume()), step(volume())];
    expect([await codeOf(leaveGroups(client(), first)), unisphere.writes.length]).toEqual(['done', 1]);
    unisphere.intercept(/PUT/, (_, proceed) => {
      array.erase(second.target.device);
      return proceed();
    });
    await expect(leaveGroups(client(), second)).rejects.toMatchObject(blockedBy('write-refused', 'not a member'));
  });

  const MUST_FREE = 'A free of all allocations is required';
  test.for([
    { status: 500, body: { message: MUST_FREE }, needed: true },
    { status: 202, body: { jobId: '1', status: 'FAILED', result: MUST_FREE }, needed: true },
    { status: 500, body: { message: 'The device is locked' }, needed: undefined },
  ])('a refusal says whether deallocation is needed: $body', async ({ needed, ...reply }, context) => {
    const { unisphere, volume, client, step } = await direct(context);
    unisphere.intercept(/DELETE/, () => reply);
    const { blocker } = await deleteDevice(client(), step(volume({ groups: [] }))).catch((error) => error);
    expect(blocker.code).toBe('write-refused');
    expect(blocker.needsDeallocation).toBe(needed);
  });
});

test('at most 5 reads and 4 writes are in flight, on connections that are kept', async (context) => {
  const { array, unisphere, volume, client, step, look } = await direct(context);
  const steps = Array.from({ length: 40 }, () => step(volume({ groups: [] })));
  for (const [pattern, kind, most, work] of [
    [/GET .*volume/, 'reads', 5, ({ target }) => look(target.device)],
    [/DELETE/, 'writes', 4, (each) => deleteDevice(client(), each)],
  ] as const) {
    const full = gate();
    unisphere.intercept(pattern, (_, proceed) => full.opened.then(proceed));
    const all = Promise.all(steps.map(work));
    await expect.poll(() => unisphere.peak[kind]).toBe(most);
    full.open();
    await all;
  }
  expect([array.volumes.size, unisphere.peak]).toEqual([0, { reads: 5, writes: 4 }]);
  expect(unisphere.connections).toBeLessThanOrEqual(10);
});

describe('the login', () => {
  test('a rejected password is tried once, and a corrected one at once', async (context) => {
    const { unisphere, volume, look, client } = await direct(context, { backend: { san_password: 'stale' } });
    for (let round = 0; round < 20; round++) {
      client().failover.retryLoginSoon();
      expect(await Promise.all([1, 2, 3].map(() => codeOf(look(volume()))))).toEqual(Array(3).fill('unisphere-login'));
    }
    expect(unisphere.requests).toHaveLength(1);
    unisphere.writeCinderConf();
    expect(await codeOf(look(volume()))).toBe('ready');
  });

  test("an operator's retry shortens the wait", async (context) => {
    const { unisphere, volume, look, client } = await direct(context, { settings: { login_retry: '15s' } });
    const { password } = unisphere;
    unisphere.password = 'locked';
    await expect(look(volume())).rejects.toMatchObject(blockedBy('unisphere-login', 'waits 15 s (login_retry)'));
    unisphere.password = password;
    client().failover.retryLoginSoon();
    await expect.poll(() => codeOf(look(volume())), { timeout: 14_000 }).toBe('ready');
  });
});

describe('the certificate', () => {
  const backend = { driver_ssl_cert_verify: 'False', driver_ssl_cert_path: '' };

  test('is checked whatever cinder.conf says, and no password is sent', async (context) => {
    const { unisphere, volume, look } = await direct(context, { backend });
    const blocker = { code: 'unisphere-certificate', next: expect.stringContaining('driver_ssl_cert_path') };
    await expect(look(volume())).rejects.toMatchObject({ blocker });
    expect(unisphere.requests).toEqual([]);
  });

  test("is not checked if unmoor's own settings say so", async (context) => {
    const { volume, look } = await direct(context, { backend, settings: { verify_certificates: 'false' } });
    expect(await codeOf(look(volume()))).toBe('ready');
  });

  test('is trusted as soon as its CA is in the directory that is named', async (context) => {
    const { dir, unisphere, volume, look } = await direct(context);
    mkdirSync(join(dir, 'ca'));
    unisphere.writeCinderConf({ driver_ssl_cert_path: join(dir, 'ca') });
    expect(await codeOf(look(volume()))).toBe('unisphere-certificate');
    copyFileSync(unisphere.caFile, join(dir, 'ca', 'unisphere.pem'));
    await expect.poll(() => codeOf(look(volume()))).toBe('ready');
  });
});

describe('failover', () => {
  async function withBackup(context, api: 92 | 103 = 103, failover_settle = '5m') {
    const rig = await direct(context, { api, settings: { max_poll_interval: '50ms', failover_settle } });
    const backup = await startUnisphere({ dir: rig.dir, array: rig.array });
    context.onTestFinished(() => backup.close());
    rig.unisphere.writeCinderConf({ u4p_failover_target: failoverTarget(backup) });
    const removal = rig.step(rig.volume({ groups: [] }));
    return { ...rig, backup, removal, attempt: () => codeOf(deleteDevice(rig.client(), removal)) };
  }

  test('the backup takes over, and the primary again once it is back', async (context) => {
    const { array, unisphere, backup, attempt, volume, look } = await withBackup(context);
    await unisphere.close();
    expect([await attempt(), array.volumes.size]).toEqual(['done', 0]);
    expect(backup.writes.map(({ method }) => method)).toEqual(['POST', 'DELETE']);
    await unisphere.listen();
    await expect.poll(() => look(volume()).then(() => unisphere.requests.at(-1)?.path)).toContain('storagegroup');
  });

  test("a backup's stale view deletes nobody else's volume", async (context) => {
    const { array, unisphere, backup, removal, attempt, volume } = await withBackup(context);
    backup.stale = array.frozen();
    const device = volume({ device: removal.target.device, groups: [] });
    await unisphere.close();
    expect([await attempt(), array.volumes.has(device)]).toEqual(['gone', true]);
  });

  test('a backup that cannot be refreshed is not used until it has had time to catch up', async (context) => {
    const { unisphere, backup, attempt, client, removal } = await withBackup(context, 92, '500ms');
    await unisphere.close();
    const fault = blockedBy('unisphere-unreachable', '500 ms (failover_settle)');
    await expect(deleteDevice(client(), removal)).rejects.toMatchObject(fault);
    await expect.poll(attempt).toBe('done');
    const [first, firstRead] = [backup.requests[0], backup.requests.find(({ path }) => path.includes('volume'))];
    expect(firstRead.at - first.at).toBeGreaterThanOrEqual(500);
  });

  test('a primary that is up but rejects the login is not passed over', async (context) => {
    const { unisphere, backup, attempt } = await withBackup(context);
    unisphere.password = 'changed';
    expect([await attempt(), backup.requests]).toEqual(['unisphere-login', []]);
  });
});
