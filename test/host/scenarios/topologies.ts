// Volumes are found by identity, whatever the request says and however they are attached.
import { expect } from 'vitest';
import { at } from './rig.ts';
import { scenario } from './scenario.ts';
import { attach, connectionInfo, devicesOf, eventually, exportVolume, loggedIn, newVolume } from './volumes.ts';

const SINGULAR = { target_portals: undefined, target_iqns: undefined, target_luns: undefined };
const TRANSPORTS = ['iSCSI', 'FC'] as const;

export const topologies = [
  scenario('LP 1699061: after a discovery, paths on portals that the request does not name go too', async (stage) => {
    const ports = await loggedIn(stage.rig, { portals: 3, discovery: true });
    const a = await newVolume(stage.rig, ports, 1);
    await stage.detachByCommand([a], [connectionInfo(a, SINGULAR)]);
    await stage.expectLoggedOut(ports);
  }),

  scenario('LP 1921381: the real topology counts, whatever the request says of multipath', async (stage) => {
    const { ports, a: mapped } = await stage.lone();
    const bare = await newVolume(stage.rig, ports, 2, { multipath: false });
    const removals = await stage.watchRemovals([mapped.device, ...mapped.disks]);
    await stage.detachByCommand(
      [mapped, bare],
      [
        connectionInfo(mapped, { ...SINGULAR, device_path: `/dev/${mapped.disks[0]}` }),
        connectionInfo(bare, { multipath_id: bare.wwid, device_path: `/dev/${mapped.device}` }),
      ],
    );
    expect((await removals())[0]).toBe(mapped.device);
    await stage.expectLoggedOut(ports);
  }),

  scenario('a single path with no map is deleted and logged out of, but not while it is open', async (stage) => {
    const ports = await loggedIn(stage.rig, { portals: 1 });
    const a = await newVolume(stage.rig, ports, 0, { multipath: false });
    const opener = await stage.rig.open(a.device);
    const work = await stage.start([a]);
    await work.blocksOn('in-use', `pid ${opener.pid}`);
    await stage.expectWorking(a);
    await opener.release();
    await work.ends();
    await stage.expectGone(a);
    await stage.expectLoggedOut(ports);
  }),

  ...TRANSPORTS.map((transport) =>
    scenario(`LP 1897787, ${transport}: with no map, writes buffered on one of the disks arrive`, async (stage) => {
      const a = await stage.volumeOn(transport, { policy: 'blacklisted' });
      const opener = await stage.rig.open(a.disks[1]);
      await opener.write('last words');
      const work = await stage.start([a]);
      await work.blocksOn('in-use', `pid ${opener.pid}`);
      await stage.expectUntouched(a);
      await opener.release();
      await work.ends();
      await stage.expectGone(a);
      expect(await stage.rig.stored(a.wwid)).toBe('last words');
    }),
  ),

  scenario('writes left dirty on a path that multipathd keeps open are flushed before it is deleted', async (stage) => {
    const { a } = await stage.lone();
    const opener = await stage.rig.open(a.disks[0]);
    await opener.write('last words');
    await opener.release();
    await stage.detachCleanly([a]);
    expect(await stage.rig.stored(a.wwid)).toBe('last words');
  }),

  ...TRANSPORTS.map((transport) =>
    scenario(`csm 2010, ${transport}: disks are removed although their map and links have gone`, async (stage) => {
      const a = await stage.volumeOn(transport);
      await stage.rig.removeMap(a.device);
      await stage.detachCleanly([a]);
    }),
  ),

  scenario('a map with no paths is found by its WWID', async (stage) => {
    const { a } = await stage.lone();
    const opener = await stage.rig.open(a.device);
    await stage.rig.deleteDisks(a.disks);
    await eventually(async () => expect((await devicesOf(stage.rig, a)).map?.slaves).toEqual([]));
    await opener.release();
    expect((await devicesOf(stage.rig, a)).map).toBeDefined();
    const result = await stage.detach([], ['--wwid', a.wwid, '--wait', '120']);
    expect(result).toMatchObject({ exitCode: 0, items: [{ outcome: 'detached' }] });
    await stage.expectGone(a);
  }),

  scenario('an aliased map, two sessions to each portal, and another LUN number on each path', async (stage) => {
    const ports = await loggedIn(stage.rig, { sessionsPerPortal: 2 });
    const addresses = ports.map((port, index) => ({ ...port, lun: index + 1 }));
    const crossed = ports.map((port, index) => ({ ...port, lun: 2 - index }));
    const [a, b] = await Promise.all(
      [addresses, crossed].map(async (each) =>
        attach(stage.rig, await exportVolume(stage.rig, each, { policy: 'alias' }), { sessionsPerPortal: 2 }),
      ),
    );
    expect((await devicesOf(stage.rig, a)).map?.alias).toMatch(/^mpath[a-z]+$/);
    await stage.detachCleanly([a]);
    await stage.expectWorking(b);
    await stage.detachCleanly([b]);
    await stage.expectLoggedOut(ports);
  }),

  scenario('every LUN addressing mode finds its own LUN, and not the one with the plain number', async (stage) => {
    const ports = await loggedIn(stage.rig, { portals: 1 });
    const modes = [
      { mode: 'SAM', given: 256, seen: 256 },
      { mode: 'transparent', given: 257, seen: 257 },
      { mode: 'SAM2', given: 7, seen: 7 },
      { mode: 'SAM2', given: 300, seen: 16684 },
      { mode: 'SAM3-flat', given: 5, seen: 16389 },
    ];
    const single = (lun: number) => newVolume(stage.rig, ports, lun, { multipath: false });
    const volumes = await Promise.all(modes.map(({ seen }) => single(seen)));
    const decoys = await Promise.all([300, 5].map(single));
    const infos = modes.map(({ mode, given }, index) =>
      connectionInfo(volumes[index], { addressing_mode: mode, target_lun: given, target_luns: [given] }),
    );
    await stage.detachByCommand(volumes, infos);
    for (const decoy of decoys) await stage.expectUntouched(decoy);
  }),

  scenario('any spelling of a portal, numbers as strings, and the flat form', async (stage) => {
    const [[v4], [v6]] = await Promise.all([false, true].map((ipv6) => loggedIn(stage.rig, { portals: 1, ipv6 })));
    const spellings = [
      { port: v4, portal: v4.portal.replace(':3260', '') },
      { port: v4, portal: `${v4.portal},1` },
      { port: v6, portal: v6.portal.toUpperCase() },
      { port: v6, portal: v6.portal.replace('::', ':0:0000:0:') },
      { port: v6, portal: v6.portal.replace(/[[\]]/g, '') },
    ];
    const volumes = await Promise.all(
      spellings.map(({ port }, index) => newVolume(stage.rig, [port], index + 1, { multipath: false })),
    );
    const infos = spellings.map(({ port, portal }, index) => ({
      driver_volume_type: 'iscsi',
      volume_id: volumes[index].id,
      target_portal: portal,
      target_iqn: port.iqn,
      target_lun: String(index + 1),
    }));
    await stage.detachByCommand(volumes, infos);
    await stage.expectLoggedOut([v4, v6]);
  }),

  scenario('Fibre Channel, in each form of its connection_info', async (stage) => {
    const ports = await stage.rig.fcTarget();
    const [first, second] = ports.map((port) => (port.transport === 'fc' ? port.wwpn : ''));
    const lun = async () => (await stage.freeLun('FC')).lun;
    const uneven = [...at([ports[0]], await lun()), ...at([ports[1]], await lun())];
    const [neighbour, ...volumes] = await Promise.all([
      ...[1, 2, 3, 4].map(() => stage.volumeOn('FC')),
      exportVolume(stage.rig, uneven).then((volume) => attach(stage.rig, volume)),
    ]);
    const forms = [
      { target_wwn: second.toUpperCase() },
      { target_lun: String(volumes[1].addresses[0].lun), initiator_target_map: { '2000020000000101': [first] } },
      { multipath_id: volumes[2].wwid, device_path: `/dev/disk/by-id/dm-uuid-mpath-${volumes[2].wwid}` },
      { target_wwn: undefined, target_wwns: [first, second], target_luns: uneven.map((address) => address.lun) },
    ];
    await stage.detachByCommand(
      volumes,
      forms.map((form, index) => connectionInfo(volumes[index], form)),
    );
    await stage.expectWorking(neighbour);
  }),

  scenario("the host's own local and SAN disks are refused, even by force", async (stage) => {
    const local = await stage.rig.addLocalDisk();
    const { a: system } = await stage.lone();
    await stage.rig.mount(system.device, { mountPoint: `/var/lib/${system.id}` });
    const result = await stage.detach([], ['--wwid', local.wwid, '--wwid', system.wwid, '--force', '--wait', '120']);
    const refused = { state: 'refused', blocker: { code: 'host-disk' } };
    expect(result).toMatchObject({ exitCode: 4, items: [refused, refused] });
    expect((await devicesOf(stage.rig, local)).disks).toHaveLength(1);
    await stage.expectUntouched(system);
  }),
];
