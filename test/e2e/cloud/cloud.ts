// A whole cloud: the controller, the array, Temporal and one or two compute hosts.

import { readFileSync } from 'node:fs';
import { expect } from 'vitest';
import { FC_PORT_GROUP } from '../../../src/sim/unisphere/ports.ts';
import { startUnisphere } from '../../../src/sim/unisphere/server.ts';
import { findWork } from '../../../src/work/find-work.ts';
import { deploy } from '../../support/deployment.ts';
import { packages } from '../../support/packages.ts';
import { type Guest, startGuest } from '../lab/guest.ts';
import { bootDisk } from './boot-disk.ts';
import { cloudClient, type Volume } from './client.ts';
import { prepareComputeHost } from './compute-host.ts';
import { startController } from './controller/services.ts';
import { cinderSettings } from './controller/settings.ts';
import { startFrontEnd } from './front-end.ts';
import { until } from './until.ts';

const STOCK_DRIVERS = {
  iscsi: 'cinder.volume.drivers.dell_emc.powermax.iscsi.PowerMaxISCSIDriver',
  fc: 'cinder.volume.drivers.dell_emc.powermax.fc.PowerMaxFCDriver',
};
const UNISPHERE_CA = '/etc/cinder/unisphere.pem';

/** Each is a backend on the one array. Volumes migrate between `iscsi` and `spare`. */
const BACKENDS = {
  iscsi: { volume_driver: STOCK_DRIVERS.iscsi },
  spare: { volume_driver: STOCK_DRIVERS.iscsi, volume_backend_name: 'iscsi' },
  fc: { volume_driver: STOCK_DRIVERS.fc, powermax_port_groups: `[${FC_PORT_GROUP}]` },
};
type Backend = keyof typeof BACKENDS;

export type Cloud = Awaited<ReturnType<typeof startCloud>>;

/** `closing` gets each part's way to end it, so that a start that fails half-way leaves nothing running. */
export async function startCloud(closing: (() => Promise<unknown>)[], backends: Backend[] = ['iscsi']) {
  const closed = <Part extends { close(): Promise<unknown> }>(part: Part) => {
    closing.unshift(() => part.close());
    return part;
  };
  const [controller, deployment, image] = await Promise.all([
    startController().then(closed),
    deploy().then(closed),
    bootDisk(),
  ]);
  const unisphere = closed(await startUnisphere({ dir: deployment.dir }));
  const { array } = unisphere;
  const client = cloudClient(controller, array);
  const prepare = (guest: Guest) => prepareComputeHost(closed(guest), controller, deployment);
  const [host] = await Promise.all([startGuest().then(prepare), controller.ready.then(() => client.stock(image))]);
  const frontEnd = await startFrontEnd(host, unisphere, image);

  const options = { driver_ssl_cert_path: UNISPHERE_CA, interval: '1' };
  const sections = backends.map((name) => unisphere.backendSection(name, { ...options, ...BACKENDS[name] }));
  controller.write(UNISPHERE_CA, readFileSync(unisphere.caFile));
  controller.write('/etc/cinder/cinder.conf', [cinderSettings(controller.ports, backends), ...sections].join('\n'));

  async function startCinderVolume() {
    const started = () => controller.log('cinder-volume').split('Driver post RPC initialization completed').length;
    await controller.start('cinder-volume', 'cinder-volume');
    const before = started();
    await until(() => expect(started(), controller.log('cinder-volume').slice(-4000)).toBe(before + backends.length));
  }

  /** The steps of docs/install.md for the tarball, but for systemd and the restart of cinder-volume. */
  async function installOnController() {
    controller.write('/root/unmoor.tar.gz', readFileSync((await packages()).tarball));
    const site = `[temporal]\naddress = 127.0.0.1:${deployment.port}\n[cinder_hook]\ngroup = root\n`;
    await controller.sh(`mkdir -p /opt /usr/local/bin /etc/unmoor; tar -xf /root/unmoor.tar.gz -C /opt
      ln -s /opt/unmoor/bin/unmoor /usr/local/bin/unmoor
      printf '[array]\\ncinder_conf = /etc/cinder/cinder.conf\\n${site}' > /etc/unmoor/unmoor.conf
      unmoor hook install cinder
      sed -i -E 's/cinder.volume.drivers.dell_emc.powermax.[a-z]+/unmoor_hooks.cinder_driver/' /etc/cinder/cinder.conf`);
    await controller.start('unmoor-control', 'unmoor serve control');
    await until(() => expect(controller.log('unmoor-control')).toContain('worker is ready'));
  }

  let hooked: Promise<void> | undefined;
  async function installAndRestart() {
    await Promise.all([host.stopNova(), controller.stop('cinder-volume')]);
    await Promise.all([host.installUnmoor().then(host.startNova), installOnController().then(startCinderVolume)]);
  }

  const hostsThatSee = ({ device }: Volume) => [
    ...new Set(array.exports().flatMap((each) => (each.device === device ? each.initiator.split(':').at(-1) : []))),
  ];

  return {
    ...client,
    controller,
    deployment,
    unisphere,
    array,
    frontEnd,
    host,
    startStock: () => Promise.all([host.startNova(), startCinderVolume()]),
    startWithHooks: () => (hooked ??= installAndRestart()),
    hostsThatSee,
    async addHost() {
      const second = await startGuest({ beside: host.guest }).then(prepare);
      await second.installUnmoor();
      await second.startNova();
      return second;
    },
    /** Runs one of unmoor's commands on the controller. */
    async unmoor(line: string) {
      const { exitCode, stdout, stderr } = await controller.spawn(['unmoor', ...line.split(' '), '--json']);
      return { exitCode, stderr, ...JSON.parse(stdout) };
    },
    /** Nova, Cinder, the array and the host agree that these servers have the volume, and no others. */
    expectAttached: (volume: Volume, servers: string[], on = host) =>
      until(async () => {
        expect(await client.usersOf(volume)).toEqual({ nova: servers.toSorted(), cinder: servers.toSorted() });
        expect(hostsThatSee(volume)).toEqual([on.name]);
        const { disks, map } = await on.devicesOf(volume);
        expect(disks).toHaveLength(2);
        expect(map?.slaves.toSorted()).toEqual(disks.toSorted());
      }),
    /** It does not wait for the host, which must be clean before the array unmaps. */
    async expectDetached(volume: Volume, on = host) {
      expect(await on.devicesOf(volume)).toEqual({ disks: [], map: undefined });
      await until(async () => expect(await client.usersOf(volume)).toEqual({ nova: [], cinder: [] }));
      expect(hostsThatSee(volume)).toEqual([]);
    },
    /** With nobody's help, unmoor has repeated the server's failed operation, and Nova has completed it. */
    expectFinished: (server: string) =>
      until(async () => {
        const works = await findWork(deployment.client, { what: server });
        const finish = works.find(({ workflowType }) => workflowType === 'finishNovaOperation');
        expect(finish?.items).toMatchObject([{ state: 'done', outcome: 'finished' }]);
      }),
    expectErased: (volume: Volume) =>
      until(async () => {
        expect((await client.volumeRow(volume.id)).status).toBe('deleted');
        expect([...array.volumes.values()].filter(({ identifier }) => identifier?.includes(volume.id))).toEqual([]);
      }),
  };
}
