// Random topologies, users, faults and races. A monitor on the simulated kernel checks every removal as it happens.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Address } from '../../src/contract/volume.ts';
import { detachSteps } from '../../src/host/detach/detach-steps.ts';
import type { AheadOptions } from '../../src/nova-hook/run-ahead.ts';
import type { SimUse } from '../../src/sim/host/kernel.ts';
import { domainXml, iscsi, type PlainHost, plainHost, wwidOf } from '../support/plain-host.ts';

const uuidOf = (n: number) => `00000000-0000-4000-8000-${String(n).padStart(12, '0')}`;
const [OURS, THEIRS] = [uuidOf(901), uuidOf(902)];
const RACED_STEPS = ['inspect', 'flush', 'removePaths', 'logout'];
const mostly = <const T>(usual: T, ...others: T[]) => fc.oneof(fc.constant(usual), fc.constantFrom(...others));

const volumeCase = fc.record({
  transport: mostly('iscsi', 'own target', 'fc'),
  paths: fc.integer({ min: 1, max: 3 }),
  policy: mostly('multipath', 'alias', 'blacklisted'),
  stack: fc.array(fc.constantFrom('part1-', 'CRYPT-', 'LVM-', 'LVM-spanning'), { maxLength: 2 }),
  user: mostly('none', 'opener', 'opener', 'mount', 'other instance', 'other domain', 'own domain'),
  fault: mostly('none', 'one dead', 'all dead', 'unmapped', 'reused', 'one reused', 'suspended'),
  namedBy: fc.constantFrom('wwid', 'address', 'record', 'nobody'),
});
const world = fc.record({
  volumes: fc.array(volumeCase, { minLength: 1, maxLength: 4 }),
  force: fc.boolean(),
  /** Whether the steps hand on their locks and surveys, as for Nova, or each runs alone, as an activity does. */
  ahead: fc.boolean(),
  leftoversOnly: mostly(false, false, true),
  race: fc.record({ kind: fc.constantFrom('rescan', 'connect', 'open'), at: fc.nat(24), volume: fc.nat(3) }),
});
type World = typeof world extends fc.Arbitrary<infer T> ? T : never;

async function build({ kernel, connect }: PlainHost, spec: World['volumes'][number], n: number) {
  const [id, wwid, successor] = [uuidOf(n), wwidOf(n), wwidOf(100 + n)];
  const isolated = spec.transport === 'own target' || spec.fault.endsWith('dead');
  const addresses: Address[] = iscsi(n, spec.paths).map((address, path) => {
    if (isolated) return { ...address, portal: `198.51.100.${10 * n + path}:3260` };
    return spec.transport === 'fc' ? { transport: 'fc', wwpn: `500009700000000${path}`, lun: n } : address;
  });
  let top = kernel.attach(wwid, addresses, spec.policy);
  const stack = spec.stack.map((kind, level) => {
    const slaves = kind === 'LVM-spanning' ? [top, kernel.addDisk(wwidOf(200 + 10 * n + level)).name] : [top];
    const layer = kernel.addMapping(`layer-${n}-${level}`, `${kind}${n}-${level}`, slaves);
    top = layer.name;
    return layer;
  });

  if (spec.namedBy === 'record') await connect(id, wwid, OURS);
  if (spec.user === 'other instance') await connect(id, wwid, THEIRS);
  if (spec.user.endsWith('domain')) {
    const xml = domainXml(spec.user === 'own domain' ? OURS : THEIRS, id, '/dev/dm-99');
    kernel.files.set(`/etc/libvirt/qemu/${n}.xml`, xml);
  }
  const opens = spec.user === 'opener' || spec.user === 'mount';
  const use = opens ? kernel.open(top, { mountPoint: spec.user === 'mount' ? `/mnt/${n}` : undefined }) : undefined;
  if (use) use.device.dirty = `written to ${n}`;

  const hit = spec.fault.startsWith('one') ? addresses.slice(0, 1) : addresses;
  if (spec.fault.endsWith('dead')) for (const address of hit) kernel.cutPortals.add(address.portal);
  if (spec.fault === 'unmapped') kernel.unexport(wwid);
  if (spec.fault.endsWith('reused')) {
    kernel.createVolume(successor);
    kernel.export(successor, hit);
  }
  if (spec.fault === 'suspended') Object.assign(kernel.mapOf(wwid) ?? {}, { suspended: true });

  const request = { volumeId: id, wwid: spec.namedBy === 'wwid' ? wwid : undefined, addresses };
  return {
    ...spec,
    id,
    wwid,
    successor,
    request,
    stack,
    use,
    offLimits: spec.user === 'other domain' || spec.namedBy === 'nobody',
  };
}

/** Returns false if there was nothing to rescan or to open. */
async function race(site: PlainHost, volume: Awaited<ReturnType<typeof build>>, kind: World['race']['kind']) {
  const { kernel } = site;
  if (kind === 'connect') {
    volume.offLimits = true;
    await site.connect(volume.id, volume.wwid, OURS);
    return true;
  }
  if (kind === 'open') {
    const map = kernel.mapOf(volume.wwid);
    if (map) kernel.open(map.name);
    return map !== undefined;
  }
  const disks = kernel.disks.size;
  kernel.scan(volume.request.addresses);
  return kernel.disks.size > disks;
}

/** Returns whether the world's race took place. */
async function run(spec: World): Promise<boolean> {
  const site = await plainHost();
  const { kernel, host } = site;
  const volumes = [];
  for (const [index, volume] of spec.volumes.entries()) volumes.push(await build(site, volume, index + 1));
  const served = (volume) => kernel.disksOf(volume.wwid).some((disk) => kernel.behind(disk)?.wwid === volume.wwid);
  for (const volume of volumes) {
    // Another instance's record protects no leftover, since Nova may have unmapped it with no disconnect.
    const noLeftover = served(volume) || volume.fault.endsWith('dead');
    volume.offLimits ||= spec.leftoversOnly ? noLeftover : volume.user === 'other instance';
  }

  const broken: string[] = [];
  const promise = (kept: unknown, what: string) => kept || broken.push(what);
  const ownerOf = (name: string) =>
    volumes.find(({ wwid, stack }) =>
      [kernel.mapOf(wwid), ...kernel.disksOf(wwid), ...stack].includes(kernel.device(name)),
    );
  const isOpen = (name: string) => [...kernel.uses].some(({ device }: SimUse) => device === kernel.device(name));
  const before = (method: string, check: (subject) => void) => {
    const original = kernel[method].bind(kernel);
    kernel[method] = (subject) => {
      check(subject);
      return original(subject);
    };
  };
  before('deleteDisk', (disk) => {
    promise(ownerOf(disk.name)?.offLimits === false, `${disk.name} was not ours to delete`);
    promise(!kernel.holdersOf(disk.name).some(({ uuid }) => uuid.startsWith('mpath-')), `${disk.name} was in a map`);
    promise(spec.force || kernel.openCount(disk) === 0, `${disk.name} was in use`);
  });
  before('removeMapping', ({ name, uuid }) => {
    promise(ownerOf(name)?.offLimits === false && !uuid.includes('spanning'), `${name} was not ours to remove`);
  });
  before('logout', (session) => {
    promise(![...kernel.disks.values()].some((disk) => disk.session === session), `session ${session} had a LUN`);
  });
  const isolate = site.devices.isolateMapping;
  site.devices.isolateMapping = (map, name) => {
    promise(ownerOf(map.name)?.offLimits === false && (spec.force || !isOpen(map.name)), `${map.name} was cut off`);
    return isolate(map, name);
  };

  // A race comes between two steps of its volume. A connect needs the lock, which a run ahead keeps until its end.
  const named = volumes.filter(({ namedBy }) => namedBy !== 'nobody');
  // A rescan changes something only for a healthy volume whose paths have been removed, so it comes before the logout.
  const isRescan = spec.race.kind === 'rescan';
  const candidates = isRescan ? named.filter(({ fault }) => fault === 'none') : named;
  const raced = candidates[spec.race.volume % candidates.length];
  const isLockedOut = spec.ahead && spec.race.kind === 'connect';
  const raceAt = isRescan ? 'logout' : RACED_STEPS[isLockedOut ? 0 : spec.race.at % RACED_STEPS.length];
  let racing: Promise<boolean> | undefined;
  const alone = { audit() {}, signal: new AbortController().signal };
  const around: AheadOptions['around'] = async (step, job, runAhead) => {
    if (step === raceAt && job.tasks.some(({ subject }) => subject === raced?.id)) {
      racing ??= race(site, raced, spec.race.kind);
      await racing;
    }
    return spec.ahead ? runAhead() : detachSteps(host)[step](job, alone);
  };

  const requests = named.map(({ request, id }) => ({
    ...request,
    generation: host.records.byVolume(id)?.generation ?? 0,
  }));
  const force = spec.force ? { reason: 'test', by: 'test' } : undefined;
  const items = await site.detach(requests, { instance: OURS, force, leftoversOnly: spec.leftoversOnly }, around);
  await site.close();
  const hasRaced = (await racing) ?? false;

  expect(broken).toEqual([]);
  for (const volume of named) {
    const item = items.find(({ subject }) => subject === volume.id);
    const map = kernel.mapOf(volume.wwid);
    expect(kernel.volumes.get(volume.successor)?.data ?? '').toBe('');
    if (item.state === 'done') {
      expect([kernel.disksOf(volume.wwid), map && !map.errorTarget ? map : undefined]).toEqual([[], undefined]);
      if (volume.use && !item.writesLost) expect(kernel.volumes.get(volume.wwid).data).toMatch(/^written/);
      if (!spec.force) expect(item.outcome).not.toBe('quarantined');
    }
    const spans = volume.stack.some(({ uuid }) => uuid.includes('spanning'));
    const waitsForPaths = volume.stack.length > 0 && !served(volume) && volume.fault.endsWith('dead');
    const free =
      !volume.use && !spans && !waitsForPaths && !(volume === raced && hasRaced && spec.race.kind === 'open');
    if (!volume.offLimits && (free || spec.force)) expect(item, JSON.stringify(item)).toMatchObject({ state: 'done' });
  }
  return hasRaced;
}

test('no promise breaks under random topologies, users, faults and races', async () => {
  const numRuns = Number(process.env.RUNS ?? 120);
  const races = { rescan: 0, connect: 0, open: 0 };
  const property = fc.asyncProperty(world, async (spec) => {
    if (await run(spec)) races[spec.race.kind]++;
  });
  await fc.assert(property, { seed: 20_181_017, numRuns, endOnFailure: true });

  // A race misses when its volume is blocked or refused before that step. Enough of each kind must still take place.
  for (const [kind, count] of Object.entries(races)) {
    expect(count, `worlds with a ${kind} race`).toBeGreaterThanOrEqual(Math.floor(numRuns / 20));
  }
  const total = races.rescan + races.connect + races.open;
  expect(total, 'worlds with any race').toBeGreaterThanOrEqual(Math.floor(numRuns * 0.4));
});
