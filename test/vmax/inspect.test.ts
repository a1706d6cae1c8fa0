// What an inspection makes of a volume: whose it is, what forbids its delete, and when a link may be broken.
import { randomUUID } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { arraySection } from '../../src/config/sections/array.ts';
import { ownership } from '../../src/vmax/delete/identity.ts';
import { nextInterval, pollLinks } from '../../src/vmax/delete/progress.ts';
import { isSafeToUnlink } from '../../src/vmax/delete/snapvx.ts';
import { blockedBy, type Direct, direct } from './direct.ts';

const HELD = { readyInMs: Number.POSITIVE_INFINITY };
const [ID, NAME_ID] = [randomUUID(), randomUUID()];

test.for([
  [`OS-${ID}`, 'ours'],
  [`OS-${NAME_ID}`, 'ours'],
  [`os-${ID.toUpperCase()}`, 'ours'],
  [ID, 'legacy'],
  [`OS-${randomUUID()}`, 'other'],
  ['oracle-redo-1', 'other'],
  [undefined, 'unknown'],
  ['OS-', 'unknown'],
  [ID.slice(0, 20), 'unknown'],
  [`OS-${ID}-keep`, 'unknown'],
])('identifier %#', ([identifier, whose]) => {
  expect(ownership(identifier, { volumeId: ID, nameId: NAME_ID })).toBe(whose);
});

test.for([
  [{ state: 'Linked', copy: false, defined: true }, true],
  [{ state: 'Linked', copy: false, defined: false }, false],
  [{ state: 'Linked', copy: false }, false],
  [{ state: 'Linked', defined: true }, false],
  [{ state: 'Linked', copy: true, defined: true, percentageCopied: 99 }, false],
  [{ state: 'CopyInProg', copy: true, defined: true, percentageCopied: 100 }, false],
  [{ state: 'Copied', copy: true, defined: true, percentageCopied: 100 }, true],
  [{ state: 'Copied', copy: true, defined: false }, false],
  [{ state: 'RestoreInProg', copy: true, defined: true }, false],
  [{ state: 'Relinking', copy: false, defined: true }, false],
] as const)('link %j', ([link, safe]) => {
  expect(isSafeToUnlink({ targetDevice: '0012A', ...link })).toBe(safe);
});

describe('what holds a delete back, by name', () => {
  const cases: [string, string, string, (rig: Direct, device: string) => unknown][] = [
    ['refused', 'volume-masked', 'OS-compute-1-I-PG1-MV', ({ array }, device) => array.mask(device)],
    [
      'refused',
      'volume-replicated',
      '70',
      ({ array }, device) => Object.assign(array.volume(device), { rdfGroup: 70 }),
    ],
    ['refused', 'volume-unmanaged', '', ({ array }, device) => array.addGroup('OS-Unmanaged').devices.add(device)],
    [
      'refused',
      'user-snapshot',
      'temp-backup',
      ({ array }, device) => [array.addSnapshot(device), array.addSnapshot(device, { name: 'temp-backup' })],
    ],
    [
      'held',
      'retained-snapshot',
      'audit',
      ({ array }, device) => array.addSnapshot(device, { name: 'audit', secured: true }),
    ],
    ['held', 'retained-snapshot', 'temp-', ({ array }, device) => array.addSnapshot(device, { secured: true })],
    [
      'held',
      'link-failed',
      '',
      ({ array, volume }, device) =>
        Object.assign(array.link(array.addSnapshot(device), volume()), { state: 'Failed' }),
    ],
    [
      'unfinished',
      'link-unfinished',
      'restore',
      ({ array }, device) => array.link(array.addSnapshot(device), device, HELD),
    ],
  ];
  test.for(cases)('%s: %s %s', async ([kind, code, named, arrange], context) => {
    const rig = await direct(context);
    const device = rig.volume();
    arrange(rig, device);
    expect(await rig.look(device, { symforce: true })).toMatchObject({ kind, ...blockedBy(code, named) });
  });

  test('a masking view counts even when the volume shows no path', async (context) => {
    const { array, unisphere, volume, look } = await direct(context);
    const device = volume();
    array.mask(device);
    const hidePaths = (reply) => ({ ...reply, body: { ...reply.body, num_of_front_end_paths: 0 } });
    unisphere.intercept(/volume/, (_, proceed) => proceed().then(hidePaths));
    expect(await look(device)).toMatchObject(blockedBy('volume-masked'));
  });

  test('"false" as a string is false', async (context) => {
    const { unisphere, volume, clone, look } = await direct(context);
    const quote = (reply) => JSON.parse(JSON.stringify(reply).replace(/:(true|false)/g, ':"$1"'));
    unisphere.intercept(/volume/, (_, proceed) => proceed().then(quote));
    expect(await look(clone(volume(), HELD))).toMatchObject({ kind: 'unfinished' });
  });
});

describe('the plan', () => {
  test("keeps the user's snapshot that a volume was made from", async (context) => {
    const { array, volume, look } = await direct(context);
    const device = volume();
    array.link(array.addSnapshot(volume(), { name: 'OS-1a2b3c4d5e6f7a8' }), device);
    expect(await look(device)).toMatchObject({ plan: { origin: { target: device }, cloneSnapshot: undefined } });
  });

  test('takes expired, legacy and Queens snapshots for disposable', async (context) => {
    const { array, volume, look } = await direct(context);
    const device = volume();
    for (const name of ['EMC_SMI_TEMP_1', `temp-${device}-OS-1a9f0c2`]) array.addSnapshot(device, { name });
    array.addSnapshot(device, { name: 'nightly', expired: true, secured: true });
    expect(await look(device)).toMatchObject({ plan: { snapshots: { length: 3 } } });
  });

  test('forces no link of a volume that others are built on', async (context) => {
    const { volume, clone, look } = await direct(context);
    const middle = clone(volume(), HELD);
    expect(await look(middle, { symforce: true })).toMatchObject({ plan: { origin: { symforce: true } } });
    clone(middle);
    expect(await look(middle, { symforce: true })).toMatchObject({ kind: 'unfinished' });
  });
});

describe('finding the device', () => {
  test('reads every page, and takes only an exact identifier', async (context) => {
    const { volume, ask } = await direct(context, { pageSize: 2 });
    for (const copy of [1, 2, 3, 4]) volume({ identifier: `OS-${ID}-copy${copy}` });
    const device = volume({ volumeId: ID });
    expect(await ask({ volumeId: ID })).toMatchObject({ kind: 'ready', place: { device, gigabytes: 10 } });
  });

  test('refuses two matches', async (context) => {
    const { volume, ask } = await direct(context);
    const devices = [volume({ volumeId: ID }), volume({ volumeId: ID })];
    expect(await ask({ volumeId: ID })).toMatchObject(blockedBy('volume-ambiguous', devices[1]));
  });

  test('takes a bare uuid only on a named device, since unmanaging leaves one too', async (context) => {
    const { volume, ask } = await direct(context);
    const device = volume({ identifier: ID });
    expect(await ask({ volumeId: ID })).toMatchObject(blockedBy('volume-unmanaged'));
    expect(await ask({ volumeId: ID, device })).toMatchObject({ kind: 'ready' });
  });

  test('a mistyped device is not "gone"', async (context) => {
    const { volume, ask } = await direct(context);
    const device = volume({ volumeId: ID });
    for (const typed of [volume(), '00FFF']) {
      const found = await ask({ volumeId: ID, device: typed, doubtDevice: true });
      expect(found).toMatchObject(blockedBy('wrong-device', device));
    }
  });

  test('a nameless device is never ours, and means gone only if Cinder named it and no other has the name', async (context) => {
    const { volume, ask } = await direct(context);
    const device = volume({ identifier: undefined });
    expect(await ask({ volumeId: ID, device, doubtDevice: true })).toMatchObject(blockedBy('volume-unidentified'));
    expect(await ask({ volumeId: ID, device })).toMatchObject({ kind: 'gone' });
    volume({ volumeId: ID });
    expect(await ask({ volumeId: ID, device })).toMatchObject(blockedBy('wrong-device'));
  });

  test("after a migration, only Cinder may name a device that has the volume's own id", async (context) => {
    const { volume, ask } = await direct(context);
    const question = { volumeId: ID, nameId: NAME_ID, device: volume({ volumeId: ID }) };
    expect(await ask(question)).toMatchObject({ kind: 'ready' });
    expect(await ask({ ...question, doubtDevice: true })).toMatchObject({ kind: 'refused' });
  });
});

describe('polling', () => {
  test('one read serves all the clones of a source', async (context) => {
    const { array, unisphere, volume, clone, client } = await direct(context);
    const source = volume();
    for (let made = 0; made < 20; made++) clone(source, { copy: true, ...HELD });
    const looks = array.snapshots.map(({ links, ...ref }) => pollLinks(client(), [{ ...ref, ...links[0] }], 0));
    expect(await Promise.all(looks)).toEqual(Array(20).fill({ percent: 0, progress: expect.stringContaining('0%') }));
    expect(unisphere.requests.filter(({ path }) => path.endsWith('/snapshot'))).toHaveLength(1);
  });

  test('follows progress, and without any slows down with age', () => {
    const settings = arraySection.parse({});
    const interval = (seconds: number, percent: number) =>
      nextInterval(settings, seconds * 1000, { at: 0, percent: 0 }, { at: seconds * 1000, percent });
    expect([interval(100, 10), interval(90, 90), interval(99, 99)]).toEqual([25_000, 5000, 1000]);
    expect([interval(10, 0), interval(120, 0), interval(7 * 86_400, 0)]).toEqual([1000, 3000, 60_000]);
  });
});
