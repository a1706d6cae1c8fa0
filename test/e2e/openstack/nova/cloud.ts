// One guest, one Nova and one deployment, which all of the hook's cases share.
import { expect } from 'vitest';
import { at, type Port } from '../../../host/scenarios/rig.ts';
import {
  devicesOf,
  eventually,
  exportVolume,
  loggedIn,
  newVolume,
  type Volume,
} from '../../../host/scenarios/volumes.ts';
import { endedItems, workflowsOf } from '../../../nova-hook/workflows.ts';
import type { Deployment } from '../../../support/deployment.ts';
import type { Guest } from '../../lab/guest.ts';
import { type LabRig, labRig } from '../../lab/rig.ts';
import { type Compute, cinderVolume, installHarness, startCompute } from './compute.ts';

export type Cloud = Awaited<ReturnType<typeof startCloud>>;

export async function startCloud(guest: Guest, deployment: Deployment) {
  await Promise.all([
    guest.configure(deployment, '[host]\npark_after = 2s\n[nova_hook]\ndirect_after = 8s'),
    guest.sh('unmoor hook install nova --python /usr/bin/python3'),
    installHarness(guest),
  ]);
  const [san, control, worker, nova] = await Promise.all([
    startRig(guest),
    deployment.serve(['control']),
    guest.serveHost(),
    startCompute(guest),
  ]);
  return { ...cloudOf({ guest, deployment, nova, ...san }), services: { control, worker } };
}

export async function startRig(guest: Guest) {
  const rig = await labRig(guest);
  const ports = await loggedIn(rig);
  // It keeps the sessions, so that no case waits for a login.
  await newVolume(rig, ports, 0);
  return { rig, ports };
}

type Parts = { guest: Guest; deployment: Deployment; nova: Compute; rig: LabRig; ports: Port[] };

/** The usual set-ups and verdicts, whichever version of unmoor is running. */
export function cloudOf({ guest, deployment, nova, rig, ports }: Parts) {
  let luns = 0;
  async function volume(on: Port[] = ports) {
    const exported = await exportVolume(rig, at(on, ++luns));
    // os-brick leaves this to the operator for Fibre Channel, and for iSCSI does it in a race with udev.
    await guest.sh(`multipath -a ${exported.wwid}`);
    return exported;
  }
  const mapOf = async (of: Volume) => (await devicesOf(rig, of)).map;

  const expectGone = async (of: Volume) => expect(await devicesOf(rig, of)).toEqual({ disks: [], map: undefined });

  return {
    guest,
    deployment,
    rig,
    nova,
    volume,
    mapOf,
    workflowsOf: ({ id }: { id: string }) => workflowsOf(deployment, id),
    /** A running server with one volume. */
    async boot({ stock = false, ...options } = {}) {
      const [server, disk] = [nova.server(), await volume()];
      await server.run('boot', { volumes: [cinderVolume(disk, options)], stock });
      return { server, disk };
    },
    hold: async (of: Volume) => rig.open((await mapOf(of)).name),
    record: async ({ id }: Volume) => JSON.parse(await guest.sh(`cat /var/lib/unmoor/host/volumes/${id}.json`)),
    expectGone,
    untilGone: (of: Volume) => eventually(() => expectGone(of)),
    /** os-brick returns before every path has joined the map. */
    expectWhole: (of: Volume) =>
      eventually(async () => {
        const { disks, map } = await devicesOf(rig, of);
        expect({ disks: disks.length, alias: map?.alias }).toEqual({ disks: of.addresses.length, alias: of.wwid });
        expect(map.slaves.toSorted()).toEqual(disks.toSorted());
      }),
    ended: ({ id }: { id: string }) => endedItems(deployment, id),
  };
}
