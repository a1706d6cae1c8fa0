// What is built on a volume is closed if it is unused, and whatever uses it is named.
import { randomUUID } from 'node:crypto';
import { expect } from 'vitest';
import type { Use } from './rig.ts';
import { scenario } from './scenario.ts';
import type { Stage } from './stage.ts';
import { type Attached, devicesOf, domainXml, eventually } from './volumes.ts';

type User = (stage: Stage, a: Attached) => Promise<Use & { name: string; code?: string }>;

const byPid = <T extends { pid: number }>(opener: T) => ({ ...opener, name: `pid ${opener.pid}` });
const byMountPoint = <T extends { mountPoint: string }>(mount: T) => ({ ...mount, name: mount.mountPoint });

function blockedBy(what: string, use: User, attaching: Parameters<Stage['lone']>[0] = {}) {
  return scenario(`${what} blocks, and is named`, async (stage) => {
    const { a } = await stage.lone(attaching);
    const { name, release, code = 'in-use' } = await use(stage, a);
    const work = await stage.start([a]);
    await work.blocksOn(code, name);
    await stage.expectUntouched(a);
    await release();
    await work.ends();
    await stage.expectGone(a);
  });
}

const NO_MAP = { multipath: false };

export const stacks = [
  scenario('LVM on dm-crypt on a partition is closed top down', async (stage) => {
    const { a } = await stage.lone({ policy: 'alias' });
    const partition = await stage.rig.partition(a.device);
    const clear = await stage.rig.encrypt(partition);
    const layers = [await stage.rig.activateLvm([clear]), clear, partition, a.device];
    const removals = await stage.watchRemovals(layers);
    await stage.detachCleanly([a]);
    expect(await removals()).toEqual(layers);
  }),

  scenario('LP 1502999: writes left dirty on a map under a layer are flushed', async (stage) => {
    const { a } = await stage.lone();
    await stage.rig.encrypt(a.device);
    const opener = await stage.rig.open(a.device);
    await opener.write('last words');
    await opener.release();
    await stage.detachCleanly([a]);
    expect(await stage.rig.stored(a.wwid)).toBe('last words');
  }),

  scenario('LP 1642628: dm-crypt stays while it is held, and is then closed before the map', async (stage) => {
    const { a } = await stage.lone();
    const clear = await stage.rig.encrypt(a.device);
    const opener = await stage.rig.open(clear);
    const removals = await stage.watchRemovals([clear, a.device, ...a.disks]);
    const work = await stage.start([a]);
    await work.blocksOn('in-use', clear, `pid ${opener.pid}`);
    expect(await removals()).toEqual([]);
    await opener.release();
    await work.ends();
    await stage.expectGone(a);
    expect((await removals()).slice(0, 2)).toEqual([clear, a.device]);
  }),

  scenario('a logical volume that reaches onto another volume is not closed', async (stage) => {
    const { a, b } = await stage.pair();
    const spanning = await stage.rig.activateLvm([a.device, b.device]);
    const work = await stage.start([a]);
    await work.blocksOn('in-use', spanning);
    await work.reaches({ blocker: { next: expect.stringContaining('dmsetup remove guest') } });
    expect((await stage.rig.observe()).maps.find(({ name }) => name === spanning)?.slaves).toContain(a.device);
    await stage.expectUntouched(a);
  }),

  scenario('a logical volume over two volumes of one request is closed, once it is unused', async (stage) => {
    const { a, b } = await stage.pair();
    const spanning = await stage.rig.activateLvm([a.device, b.device]);
    const opener = await stage.rig.open(spanning);
    const work = await stage.start([a, b]);
    for (const volume of [a, b]) await work.reaches({ state: 'blocked', blocker: { code: 'in-use' } }, volume);
    await stage.expectUntouched(a);
    await opener.release();
    await work.ends();
    await stage.expectGone(a, b);
  }),

  scenario("a guest's md array is stopped if it is unused and wholly on what is being detached", async (stage) => {
    const { a, b } = await stage.pair();
    const { name } = await stage.rig.assembleArray([a.device, b.device]);
    const arrays = async () => (await stage.rig.observe()).arrays.filter((array) => array.name === name);
    const half = await stage.start([a]);
    await half.reaches({ state: 'blocked', blocker: { next: expect.stringContaining(`mdadm --stop /dev/${name}`) } });
    await half.handle.terminate();

    const opener = await stage.rig.open(name);
    const work = await stage.start([a, b]);
    await work.blocksOn('in-use', name);
    expect(await arrays()).toHaveLength(1);
    await opener.release();
    await work.ends();
    await stage.expectGone(a, b);
    expect(await arrays()).toEqual([]);
  }),

  blockedBy('an opener in a container', async ({ rig }, a) => byPid(await rig.open(a.device, { contained: true }))),
  blockedBy('an opener of one path of the map', async ({ rig }, a) => byPid(await rig.open(a.disks[1]))),
  blockedBy('a mount', async ({ rig }, a) => byMountPoint(await rig.mount(a.device))),
  blockedBy('swap', async ({ rig }, a) => ({ ...(await rig.swapOn(a.device)), name: 'swap' })),
  blockedBy(
    "a container's mount of a partition of a disk with no map",
    async ({ rig }, a) => byMountPoint(await rig.mount(await rig.partition(a.device), { contained: true })),
    NO_MAP,
  ),
  blockedBy(
    "a container's opener of a disk with no map",
    async ({ rig }, a) => byPid(await rig.open(a.device, { contained: true })),
    NO_MAP,
  ),
  blockedBy("another instance's shut-off domain", async ({ rig }, a) => {
    const other = randomUUID();
    const domain = await rig.defineDomain(other, domainXml(other, a, '/dev/dm-999'), 'shut off');
    return { ...domain, name: other, code: 'other-instance' };
  }),

  scenario("the instance's own domain does not block, nor a shut-off one with a stale dm-N", async (stage) => {
    const { a } = await stage.lone();
    const [instance, other] = [randomUUID(), randomUUID()];
    await stage.rig.defineDomain(instance, domainXml(instance, a), 'shut off');
    await stage.rig.defineDomain(other, domainXml(other, { ...a, id: randomUUID() }, `/dev/${a.device}`), 'shut off');
    await (await stage.start([a], { instance })).ends();
    await stage.expectGone(a);
  }),

  scenario('a multiattach volume stays until its last instance leaves', async (stage) => {
    const { a } = await stage.lone();
    const [first, last] = [randomUUID(), randomUUID()];
    for (const instance of [first, last]) await stage.recordConnect(a, instance, { multiattach: true });
    const volumes = [{ volumeId: a.id, addresses: a.addresses, multiattach: true }];
    await (await stage.start([a], { instance: first, volumes })).ends({ state: 'done', outcome: 'kept' });
    await stage.expectWorking(a);
    await (await stage.start([a], { instance: last, volumes })).ends();
    await stage.expectGone(a);
  }),

  scenario('azurelinux 18793: a map that blkid keeps probing ends removed, or else not suspended', async (stage) => {
    const { a } = await stage.lone();
    const probes = await stage.rig.probeRepeatedly(a.device);
    const work = await stage.start([a]);
    await work.reaches({ state: expect.stringMatching(/done|blocked/) });
    expect((await devicesOf(stage.rig, a)).map?.suspended).not.toBe(true);
    await probes.release();
    await work.ends();
    await stage.expectGone(a);
  }),

  scenario('azurelinux 18793: a map that was left suspended is resumed while in use, then removed', async (stage) => {
    const { a } = await stage.lone();
    const opener = await stage.rig.open(a.device);
    await stage.rig.suspend(a.device);
    await opener.write('last words');
    const synced = opener.fsync();
    const work = await stage.start([a]);
    await eventually(() => stage.expectUntouched(a));
    expect(await synced).toBe('ok');
    await opener.release();
    await work.ends();
    await stage.expectGone(a);
    expect(await stage.rig.stored(a.wwid)).toBe('last words');
  }),
];
