// The host worker's end of the Nova hook, on a simulated host and a real Temporal.
import { randomUUID } from 'node:crypto';
import { mkdirSync, readdirSync, renameSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { afterAll, afterEach, beforeAll, beforeEach, describe, test } from 'vitest';
import { tryLockFile } from '../../src/host/state/file-lock.ts';
import { hookSocketPath, Journal, localDetaches } from '../../src/nova-hook/journal.ts';
import { HOOK_DRIVER } from '../../src/nova-hook/nova-process.ts';
import { STEPS } from '../host/scenarios/gates.ts';
import { operate } from '../support/compute-rig.ts';
import { type HookHost, startHookHost } from '../support/nova-hook.ts';

const GONE = [undefined, 0];

let host: HookHost;

async function startHost() {
  host = await startHookHost();
}

const hookFile = (...names: string[]) => join(host.records.dir, 'nova-hook', ...names);

async function held() {
  const volume = await host.attach();
  return { volume, holder: host.kernel.open(volume.device, { command: 'backup-agent' }) };
}

describe.concurrent('with everything up', () => {
  beforeAll(startHost);
  afterAll(() => host.close());

  test("an instance's volumes go in one workflow, which never sees a CHAP secret", async ({ expect }) => {
    const first = await host.attach();
    const volumes = [first, await host.attach(first.instance)];
    expect(await host.detach('delete', ...volumes)).toMatchObject({ verdict: 'clean' });
    expect(volumes.map(host.devices)).toEqual([GONE, GONE]);

    await host.ended(first);
    const [{ workflowId }, ...others] = await host.workflowsOf(first);
    expect(others).toEqual([]);
    const [started] = (await host.deployment.client.workflow.getHandle(workflowId).fetchHistory()).events;
    const input = Buffer.from(started.workflowExecutionStartedEventAttributes.input.payloads[0].data).toString();
    expect(input).toContain(first.id);
    expect(input + host.services.worker.log()).not.toContain('chap-secret');
  });

  test('a repeat of a detach whose write-back failed still reports the lost writes', async ({ expect }) => {
    const volume = await host.attach();
    const { writeBack } = host.calls;
    let failing = true;
    host.calls.writeBack = async (device, thorough) =>
      failing && device.name === volume.device ? false : writeBack(device, thorough);
    const ask = () => host.send(host.message('detach', [volume], { waitMs: 1000 }));
    expect(await ask()).toMatchObject({ verdict: 'fail' });
    await expect
      .poll(() => host.workflowsOf(volume))
      .toMatchObject([{ items: [{ blocker: { code: 'flush-failed' } }] }]);
    expect(await ask()).toMatchObject({ verdict: 'fail' });
    const journal = new Journal(host.deployment.settings());
    const own = journal.entries().filter(({ entry }) => entry?.input.instance === volume.instance);
    expect(own.map(({ entry }) => entry.input.ticket)).toEqual([own[0].entry.input.ticket, own[0].entry.input.ticket]);
    failing = false;
    expect(await host.ended(volume)).toMatchObject([{ state: 'done', writesLost: true }]);
  });

  test('a refusal is what the workflow shows, and only a reset looks again', async ({ expect }) => {
    const volume = await host.attach();
    const request = host.message('detach', [volume]);
    const contradicting = { ...request, volumes: [{ ...request.volumes[0], wwid: `36${'e'.repeat(31)}` }] };
    expect(await host.send(contradicting)).toMatchObject({ verdict: 'fail' });
    expect(await host.ended(volume)).toMatchObject([{ state: 'refused' }]);
    const [{ workflowId }] = await host.workflowsOf(volume);
    const firstStep = async () => (await host.deployment.stepResults(workflowId))[0]?.result;
    expect(await firstStep()).toHaveProperty('ranAhead');

    await operate(host.deployment, workflowId).reset();
    await expect.poll(firstStep).toBeDefined();
    expect(await firstStep()).not.toHaveProperty('ranAhead');
  });

  test('a blocked delete fails, naming the holder, and succeeds when repeated', async ({ expect }) => {
    const { volume, holder } = await held();
    const failure = { verdict: 'fail', message: expect.stringContaining('backup-agent') };
    expect(await host.detach('delete', volume)).toEqual(failure);
    expect(await host.detach('delete', volume)).toEqual(failure);
    expect(host.devices(volume)).toEqual([volume.wwid, 2]);
    expect(await host.workflowsOf(volume)).toHaveLength(1);

    await host.kernel.close(holder);
    expect(await host.ended(volume)).toMatchObject([{ state: 'done' }]);
    expect(await host.detach('delete', volume)).toMatchObject({ verdict: 'clean' });
  });

  test('one held volume of two fails the delete, though the other has gone', async ({ expect }) => {
    const { volume } = await held();
    const free = await host.attach(volume.instance);
    expect(await host.detach('delete', free, volume)).toMatchObject({ verdict: 'fail' });
    expect([free, volume].map(host.devices)).toEqual([GONE, [volume.wwid, 2]]);
  });

  test('a blocked reboot carries on, and its reconnect keeps the disk', async ({ expect }) => {
    const { volume, holder } = await held();
    expect(await host.detach('reboot', volume)).toMatchObject({ verdict: 'proceed' });
    await host.record(volume, 2, [volume.instance]);
    await host.kernel.close(holder);
    expect(await host.ended(volume)).toMatchObject([{ state: 'superseded' }]);
    expect(host.devices(volume)).toEqual([volume.wwid, 2]);
  });

  test('a clean-up that joins a blocked detach quarantines, and a connect learns of the opener', async ({ expect }) => {
    const { volume, holder } = await held();
    expect(await host.detach('detach', volume)).toMatchObject({ verdict: 'fail' });
    expect(await host.detach('migration', volume)).toMatchObject({ verdict: 'clean' });
    expect(host.devices(volume)).toEqual([`unmoor-quarantine-${volume.wwid}`, 0]);
    const forcers = async () => (await host.ended(volume)).map(({ forced }) => forced?.by);
    await expect.poll(forcers).toContain('nova-hook (migration)');

    const release = () => host.send({ format: 1, op: 'release', wwid: volume.wwid });
    expect((await release()).openers).toContain('backup-agent');
    await host.kernel.close(holder);
    expect(await release()).toEqual({});
  });

  test('a clean-up does not quarantine a volume that is known only by its address', async ({ expect }) => {
    // Stock Nova connected it, so the host has no record of it and the hook has no WWID to send.
    const wwid = '360000970000197800123533030313241';
    const addresses = [1, 2].map((n) => ({
      transport: 'iscsi' as const,
      portal: `192.0.2.${n}:3260`,
      iqn: 'iqn.2020-01.test:unrecorded',
      lun: 1,
    }));
    const device = host.kernel.attach(wwid, addresses);
    host.kernel.open(device, { command: 'backup-agent' });
    const volume = { id: randomUUID(), instance: randomUUID(), wwid, addresses, device };
    const request = host.message('migration', [volume]);

    const reply = await host.send({ ...request, volumes: [{ ...request.volumes[0], wwid: null }] });
    expect(reply).toMatchObject({ verdict: 'proceed', message: expect.stringContaining('backup-agent') });
    expect(host.devices(volume)).toEqual([wwid, 2]);
  });

  test('a superseded delete goes through only if the volume has passed to another instance', async ({ expect }) => {
    const volume = await host.attach();
    const late = () => ({ ...request, ticket: randomUUID() });
    const request = host.message('delete', [volume]);
    await host.record(volume, 2, [volume.instance]);
    expect(await host.send(late())).toMatchObject({ verdict: 'fail' });
    await host.record(volume, 3, [randomUUID()]);
    expect(await host.send(late())).toMatchObject({ verdict: 'clean' });
    expect(host.devices(volume)).toEqual([volume.wwid, 2]);
  });

  test('another instance on the record blocks, unless it is from before Nova last started', async ({ expect }) => {
    const [recent, stale] = [await host.attach(), await host.attach()];
    writeFileSync(hookFile('loaded.json'), JSON.stringify({ format: 1, loadedAt: 2000 }));
    await host.record(recent, 1, [randomUUID()], 3000);
    await host.record(stale, 1, [randomUUID()], 1000);
    const replies = await Promise.all([recent, stale].map((volume) => host.detach('detach', volume)));
    expect(replies.map(({ verdict }) => verdict)).toEqual(['fail', 'clean']);
    expect([recent, stale].map(host.devices)).toEqual([[recent.wwid, 2], GONE]);
  });

  test('a damaged record blocks its own volume alone, and unknown fields block none', async ({ expect }) => {
    const damaged = await host.attach();
    const sound = await host.attach(damaged.instance);
    const request = host.message('delete', [damaged, sound], { later: true });
    writeFileSync(join(host.records.dir, 'volumes', `${damaged.id}.json`), '{');
    const reply = await host.send({ ...request, volumes: request.volumes.map((volume) => ({ ...volume, later: 1 })) });
    expect(reply).toMatchObject({ verdict: 'fail', message: expect.stringContaining(`${damaged.id}.json`) });
    expect(reply.message).toContain(`By hand: openstack server delete ${damaged.instance}`);
    expect([damaged, sound].map(host.devices)).toEqual([[damaged.wwid, 2], GONE]);
    await host.record(damaged, 1, [damaged.instance]);
  });

  test('observing gives the plan and changes nothing', async ({ expect }) => {
    const volume = await host.attach();
    const { message } = await host.send(host.message('delete', [volume], { op: 'plan' }));
    expect(message).toContain(`would remove ${volume.device}`);
    expect(host.devices(volume)).toEqual([volume.wwid, 2]);
  });

  test('a volume whose addresses make no sense goes by its WWID, and is refused without one', async ({ expect }) => {
    const volume = await host.attach();
    const request = host.message('delete', [volume]);
    const garbled = { ...request.volumes[0], connectionInfo: { driver_volume_type: 'iscsi', data: {} } };
    expect((await host.send({ ...request, volumes: [{ ...garbled, wwid: null }] })).error).toContain(volume.id);
    expect(await host.send({ ...request, volumes: [garbled] })).toMatchObject({ verdict: 'clean' });
    expect(host.devices(volume)).toEqual(GONE);
  });

  test('the socket is closed to others, and names what is wrong with a request', async ({ expect }) => {
    expect(statSync(hookSocketPath(host.deployment.settings())).mode & 0o007).toBe(0);
    const volume = await host.attach();
    for (const [field, value] of Object.entries({ format: 2, flow: 'melt', instance: '../x', volumes: [] })) {
      expect((await host.send(host.message('delete', [volume], { [field]: value }))).error).toContain(`${field}:`);
    }
    expect(host.devices(volume)).toEqual([volume.wwid, 2]);
  });
});

// Each of these stops a service or damages the state directory, so each has a host of its own.
describe('as services come and go', () => {
  beforeEach(startHost);
  afterEach(() => host.close());

  async function restartWorker() {
    await host.services.worker.kill();
    host.services.worker = await host.deployment.serve(['host']);
  }

  test("links and a FIFO in the hook's directory stop no request, and reach no other file", async ({ expect }) => {
    const other = join(host.deployment.dir, 'other');
    mkdirSync(other);
    writeFileSync(join(other, 'bystander.json'), '');
    await execa('mkfifo', [hookFile('loaded.json')]);
    renameSync(hookFile('spool'), hookFile('old-spool'));
    symlinkSync(other, hookFile('spool'));
    await expect.poll(() => readdirSync(hookFile('spool'))).toEqual([]);

    const volume = await host.attach();
    await host.record(volume, 1, [volume.instance]);
    await execa('mkfifo', [hookFile('spool', 'a.json')]);
    writeFileSync(hookFile('spool', 'b.new'), JSON.stringify(host.message('reboot', [volume], { later: true })));
    renameSync(hookFile('spool', 'b.new'), hookFile('spool', 'b.json'));
    await expect.poll(() => host.devices(volume)).toEqual(GONE);
    expect([hookFile('spool'), other].map((dir) => readdirSync(dir))).toEqual([
      ['a.json.rejected'],
      ['bystander.json'],
    ]);
  });

  /** A process that looks to the worker like nova-compute with this driver. */
  function startNova(driver: string) {
    const conf = join(host.deployment.dir, `${driver}.conf`);
    writeFileSync(conf, `[DEFAULT]\r\ncompute_driver=${driver} \r\n`);
    const child = execa('sh', ['-c', 'read line; true', 'sh', '--config-file', conf], { argv0: host.program });
    return async () => {
      child.stdin.end();
      await child;
    };
  }

  test('a blocked detach outlasts a restart of Nova with the hook, but not one without', async ({ expect }) => {
    const [outlasting, withdrawn] = [await held(), await held()];
    await Promise.all([outlasting, withdrawn].map(({ volume }) => host.detach('delete', volume)));
    const stopHooked = startNova(HOOK_DRIVER);
    // The worker takes this from the spool in the same pass in which it looks at Nova.
    const probe = await host.attach();
    writeFileSync(hookFile('spool', 'probe.new'), JSON.stringify(host.message('reboot', [probe])));
    renameSync(hookFile('spool', 'probe.new'), hookFile('spool', 'probe.json'));
    await host.ended(probe);
    await host.kernel.close(outlasting.holder);
    expect(await host.ended(outlasting.volume)).toMatchObject([{ state: 'done' }]);
    await stopHooked();

    const stopStock = startNova('libvirt.LibvirtDriver');
    expect(await host.ended(withdrawn.volume)).toMatchObject([{ state: 'superseded' }]);
    await host.kernel.close(withdrawn.holder);
    expect(host.devices(withdrawn.volume)).toEqual([withdrawn.volume.wwid, 2]);
    await stopStock();
  });

  test('a spooled quarantine that Nova has since restarted over takes only what is unmapped', async ({ expect }) => {
    const { deployment, services, kernel } = host;
    const [unmapped, inUseAgain] = [await held(), await held()];
    await services.worker.kill();
    for (const { volume } of [unmapped, inUseAgain]) {
      const request = host.message('migration', [volume], { requestedAt: Date.now() - 1000 });
      writeFileSync(hookFile('spool', `${request.ticket}.json`), JSON.stringify(request));
    }
    kernel.unexport(unmapped.volume.wwid);
    writeFileSync(hookFile('spool', 'torn.json'), '{"format":');
    expect(localDetaches(deployment.settings())).toMatchObject([{ kind: 'spooled' }, { kind: 'spooled' }]);

    const stopNova = startNova(HOOK_DRIVER);
    await restartWorker();
    const instances = [unmapped, inUseAgain].map(({ volume }) => volume.instance);
    const journal = new Journal(deployment.settings());
    const open = () =>
      journal.entries().filter(({ entry }) => instances.includes(entry.input.instance) && !entry.closed);
    await expect.poll(open).toEqual([]);
    await stopNova();
    expect(host.devices(unmapped.volume)).toEqual([`unmoor-quarantine-${unmapped.volume.wwid}`, 0]);
    expect(host.devices(inUseAgain.volume)).toEqual([inUseAgain.volume.wwid, 2]);
    expect(readdirSync(hookFile('spool'))).toEqual(['torn.json.rejected']);
  });

  test('with no control worker it detaches, and the workflow later shows what was done then', async ({ expect }) => {
    const volume = await host.attach();
    await host.services.control.kill();
    expect(await host.detach('reboot', volume)).toMatchObject({ verdict: 'clean' });
    const answeredAt = Date.now();
    expect(host.devices(volume)).toEqual(GONE);
    const listed = () => localDetaches(host.deployment.settings());
    expect(listed()).toMatchObject([
      { kind: 'direct', flow: 'reboot', items: [{ subject: volume.id, state: 'done' }] },
    ]);

    await host.record(volume, 2, [volume.instance]);
    host.kernel.attach(volume.wwid, volume.addresses);
    await host.deployment.serve(['control']);
    expect(await host.ended(volume)).toMatchObject([{ state: 'done', outcome: 'detached' }]);
    const steps = await host.deployment.stepResults((await host.workflowsOf(volume))[0].workflowId);
    expect(steps.map(({ name }) => name)).toEqual(STEPS);
    for (const { result } of steps) expect(Date.parse(result.ranAhead.startedAt)).toBeLessThan(answeredAt);
    expect(host.devices(volume)).toEqual([volume.wwid, 2]);
    expect(listed()).toEqual([]);
    await expect.poll(() => new Journal(host.deployment.settings()).entries()).toEqual([]);
  });

  test("Nova is answered before the node records go, and they go under os-brick's lock", async ({ expect }) => {
    const volume = await host.attach();
    const { iscsiadm } = host.calls;
    const answered = host.detach('delete', volume);
    const lockWasFree: boolean[] = [];
    host.calls.iscsiadm = async (args) => {
      if (args.includes('delete')) {
        await answered;
        lockWasFree.push(tryLockFile(join(host.deployment.dir, 'os-brick/os-brick-connect_volume')) !== undefined);
      }
      return iscsiadm(args);
    };
    expect(await answered).toMatchObject({ verdict: 'clean' });
    expect([host.devices(volume), host.kernel.sessions.size]).toEqual([GONE, 0]);
    expect(await host.ended(volume)).toMatchObject([{ outcome: 'detached' }]);
    expect([host.kernel.nodeRecords.size, lockWasFree]).toEqual([0, [false, false]]);
  });

  test('a worker that dies before the node records go still shows a detach, though Nova has reconnected', async ({
    expect,
  }) => {
    const volume = await host.attach();
    const { iscsiadm } = host.calls;
    const killed = host.detach('reboot', volume).then(async (reply) => {
      await host.services.worker.kill();
      return reply;
    });
    host.calls.iscsiadm = (args) =>
      args.includes('delete') ? killed.then(() => ({ exitCode: 1, output: 'killed' })) : iscsiadm(args);
    expect(await killed).toMatchObject({ verdict: 'clean' });
    await host.record(volume, 2, [volume.instance]);
    host.kernel.attach(volume.wwid, volume.addresses);
    await restartWorker();
    expect(await host.ended(volume)).toMatchObject([{ state: 'done', outcome: 'detached' }]);
    expect([host.devices(volume), host.kernel.nodeRecords.size]).toEqual([[volume.wwid, 2], 2]);
  });

  test('cancelling the workflow while Nova waits stops the host worker too', async ({ expect }) => {
    host.deployment.configure({ host: { park_after: '10m' } });
    await restartWorker();
    const { volume, holder } = await held();
    const answered = host.send(host.message('delete', [volume], { waitMs: 600_000 }));
    await expect.poll(() => host.workflowsOf(volume)).toMatchObject([{ items: [{ state: 'waiting' }] }]);
    await host.deployment.client.workflow.getHandle((await host.workflowsOf(volume))[0].workflowId).cancel();
    expect(await answered).toMatchObject({ verdict: 'fail' });
    await host.kernel.close(holder);
    await expect.poll(() => new Journal(host.deployment.settings()).entries()).toEqual([]);
    expect(host.devices(volume)).toEqual([volume.wwid, 2]);
  });

  test('a holder that lets go while Nova waits and Temporal is down fails nothing', async ({ expect }) => {
    // A file written for unmoor 0.1 may have `direct_after`.
    host.deployment.configure({ host: { park_after: '10m' }, nova_hook: { direct_after: '10m' } });
    await restartWorker();
    const { volume, holder } = await held();
    const answered = host.detach('delete', volume);
    await expect.poll(() => host.workflowsOf(volume)).toMatchObject([{ items: [{ state: 'waiting' }] }]);
    await host.deployment.temporal.kill();
    await host.kernel.close(holder);
    expect(await answered).toMatchObject({ verdict: 'clean' });
    expect(host.devices(volume)).toEqual(GONE);
  });

  test.for(['force', 'detach --force'])(
    'with no Temporal, %s on the host cuts off only its volume',
    async (how, context) => {
      const { expect } = context;
      const { deployment, kernel } = host;
      const instance = randomUUID();
      const [named, other] = [await host.attach(instance), await host.attach(instance)];
      for (const { device } of [named, other]) kernel.open(device);
      await deployment.temporal.kill();
      expect(await host.detach('delete', named, other)).toMatchObject({ verdict: 'fail' });
      const args = how === 'force' ? ['force', named.id] : ['detach', instance, '--wwid', named.wwid, '--force'];
      const forced = { reason: 'the guest is gone' };
      const items = [{ outcome: 'quarantined', forced }];
      expect(await deployment.json([...args, '--reason', forced.reason])).toMatchObject({ exitCode: 0, items });
      expect([named, other].map(host.devices)).toEqual([
        [`unmoor-quarantine-${named.wwid}`, 0],
        [other.wwid, 2],
      ]);
      const unknown = await deployment.json(['force', randomUUID(), '--reason', 'x']);
      expect(unknown).toMatchObject({ exitCode: 1, error: expect.stringContaining('no such detach') });

      await deployment.serve(['temporal']);
      const recorded = async () => (await deployment.json(['history', named.wwid])).entries;
      await expect.poll(recorded).toContainEqual(expect.objectContaining({ forced: expect.objectContaining(forced) }));
      expect(host.devices(other)).toEqual([other.wwid, 2]);
    },
  );

  test('with no Temporal it detaches, and starts every workflow when Temporal returns', async ({ expect }) => {
    const { deployment, kernel } = host;
    const [free, { volume, holder }] = [await host.attach(), await held()];
    await Promise.all([deployment.temporal.kill(), host.services.control.kill()]);
    const replies = await Promise.all([free, volume].map((each) => host.detach('delete', each)));
    expect(replies.map(({ verdict }) => verdict)).toEqual(['clean', 'fail']);
    expect([free, volume].map(host.devices)).toEqual([GONE, [volume.wwid, 2]]);
    await expect.poll(host.services.worker.log).toMatch(/"error":"[^"]+.*Temporal did not take a workflow/);

    await kernel.close(holder);
    await Promise.all([deployment.serve(['temporal']), deployment.serve(['control'])]);
    expect(await host.ended(volume)).toMatchObject([{ state: 'done' }]);
    const owed = { kind: 'operation', next: `openstack server delete ${volume.instance}` };
    await expect.poll(async () => (await deployment.json(['status', volume.instance])).owed).toMatchObject([owed]);
    expect(await host.ended(free)).toMatchObject([{ state: 'done', message: `${free.wwid} is gone from compute-1` }]);
    expect(host.devices(volume)).toEqual(GONE);
  });
});
