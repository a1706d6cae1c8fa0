// Servers that move between two compute hosts.
import { beforeAll, expect, test } from 'vitest';
import { bootingFrom } from '../client.ts';
import type { Cloud } from '../cloud.ts';
import type { ComputeHost } from '../compute-host.ts';
import { until } from '../until.ts';

export function twoHosts(cloud: () => Cloud) {
  let second: ComputeHost;
  beforeAll(async () => {
    second = await cloud().addHost();
  });

  test('a live migration cleans its source, and quarantines a map that is held there', async () => {
    const { host: first, frontEnd, ...user } = cloud();
    const root = await user.createBootVolume();
    const server = await user.createServer(bootingFrom(root));
    await until(async () => expect(await frontEnd.boots(root.device)).toBe(1));
    async function migrateTo(to: ComputeHost) {
      await user.openstack(`server migrate --live-migration ${server}`);
      await user.serverReaches(server, 'active', { host: to.name });
      await user.expectAttached(root, [server], to);
    }

    await migrateTo(second);
    expect(await first.devicesOf(root)).toEqual({ disks: [], map: undefined });

    const holder = await second.hold(root);
    await migrateTo(first);
    expect(await second.devicesOf(root)).toMatchObject({ disks: [], map: { alias: `unmoor-quarantine-${root.wwid}` } });
    expect(await holder.read()).toBe('EIO');
    await holder.release();
    await second.untilGone(root);

    expect(await frontEnd.boots(root.device)).toBe(1);
    expect(await user.deleteServer(server)).toBe('Success');
    await user.expectDetached(root);
  });

  test('a host that comes back after an evacuation is cleaned, also of a server that has been deleted since', async () => {
    const { host: first, frontEnd, ...user } = cloud();
    const roots = await Promise.all([user.createBootVolume(), user.createBootVolume()]);
    const servers = await Promise.all(roots.map((root) => user.createServer(bootingFrom(root), second.name)));
    for (const root of roots) await until(async () => expect(await frontEnd.boots(root.device)).toBe(1));

    // The host is cut off from the controller, and keeps its domains and its devices.
    await second.stopNova();
    await user.openstack(`compute service set --down ${second.name} nova-compute`);
    for (const [at, server] of servers.entries()) {
      expect(await user.act('evacuate', server, 'rebuild_instance')).toBe('Success');
      await user.expectAttached(roots[at], [server], first);
      expect((await second.devicesOf(roots[at])).disks).toHaveLength(2);
    }
    const [kept, deleted] = servers;
    expect(await user.deleteServer(deleted)).toBe('Success');
    await user.expectErased(roots[1]);

    await second.startNova();
    for (const root of roots) await second.untilGone(root);
    await until(async () => expect((await second.rig.observe()).sessions).toEqual([]));
    await user.expectAttached(roots[0], [kept], first);
    // An evacuation leaves its server stopped.
    const boots = await frontEnd.boots(roots[0].device);
    expect(await user.act('start', kept, 'start_instance')).toBe('Success');
    await until(async () => expect(await frontEnd.boots(roots[0].device)).toBe(boots + 1));
  });
}
