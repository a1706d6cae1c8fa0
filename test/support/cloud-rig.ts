// A deployment around a cloud, simulated or real: Temporal, a control worker, and a simulated compute host.
import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { rollbackRequest } from '../../src/contract/rollback-request.ts';
import { startSimulatedHost } from '../../src/sim/host/server.ts';
import { startOpenStack } from '../../src/sim/openstack/server.ts';
import { startUnisphere } from '../../src/sim/unisphere/server.ts';
import { describeWork, submit } from '../../src/work/work.ts';
import { BRISK } from './array-rig.ts';
import { deploy } from './deployment.ts';
import { clientsOf, connectionInfo, type NewAttachment, simulatedWorld, type World } from './world.ts';

export type Rig = Awaited<ReturnType<typeof startRig>>;
export type SimulatedRig = Awaited<ReturnType<typeof startSimulatedRig>>;
export type Disk = Awaited<ReturnType<Rig['addDisk']>>;
type Sections = Parameters<typeof deploy>[0];

interface DiskOptions extends Partial<NewAttachment> {
  /** A clone whose link is unfinished until `array.finishLink`. */
  clone?: boolean;
  multiattach?: boolean;
}

export async function startRig(world: World, cinderConf: string, conf: Sections = {}) {
  const { array } = world;
  const deployment = await deploy({
    array: { cinder_conf: cinderConf, ...BRISK },
    openstack: { clouds_file: world.cloudsFile, cloud: 'unmoor' },
    // The host's own sweep stays out of the way, so that what clears the leftovers is the rollback.
    host: { park_after: '200ms', sweep_interval: '1h' },
  });
  deployment.configure(conf);
  const simulatedHost = await startSimulatedHost(join(deployment.dir, 'host.sock'));
  const { kernel } = simulatedHost;
  const [control, host] = await Promise.all([deployment.serve(['control']), deployment.serve(['host'])]);
  const { cinder } = clientsOf(world);

  // Just before the array takes a LUN away, the host rescans it: every unmap leaves dead paths behind.
  const exported = new Map<string, { wwid: string; addresses: Parameters<typeof kernel.scan>[0] }>();
  const unmappedInUse: string[] = [];
  for (const change of ['leaveGroup', 'unmask'] as const) {
    const original = array[change].bind(array) as (...args: unknown[]) => void;
    array[change] = (...args: unknown[]) => {
      original(...args);
      for (const [device, { wwid, addresses }] of exported) {
        if (array.isMasked(device)) continue;
        exported.delete(device);
        if (kernel.disksOf(wwid).length > 0) unmappedInUse.push(device);
        kernel.scan(addresses);
        kernel.unexport(wwid);
      }
    };
  }
  const ports = ['192.0.2.1:3260', '192.0.2.2:3260'].map((portal) => ({
    transport: 'iscsi' as const,
    portal,
    iqn: 'iqn.1992-04.com.emc:600009700bca30c0',
  }));
  const bystander = '360000970000197800123533030464646';
  kernel.open(
    kernel.attach(
      bystander,
      ports.map((port) => ({ ...port, lun: 0 })),
    ),
  );
  let lastLun = 0;

  async function addDisk(instance: string, { clone, multiattach, ...attachment }: DiskOptions = {}) {
    const volumeId = randomUUID();
    const device = clone
      ? array.addClone(array.addVolume({ volumeId: randomUUID() }), { volumeId, copy: true, readyInMs: Infinity })
      : array.addVolume({ volumeId });
    await world.addVolume({ id: volumeId, device, multiattach });
    const lun = ++lastLun;
    const addresses = ports.map((port) => ({ ...port, lun }));
    const wwid = `3${array.wwn(device).toLowerCase()}`;
    const connected = { status: 'attached', host: 'compute-1', connectionInfo: connectionInfo(addresses) } as const;
    const attachmentId = await world.attach({
      instance,
      volumeId,
      deleteOnTermination: true,
      ...connected,
      ...attachment,
    });
    const isHere = (attachment.host ?? 'compute-1') === 'compute-1';
    if (isHere) exported.set(device, { wwid, addresses });
    return { volumeId, device, wwid, addresses, attachmentId, map: isHere ? kernel.attach(wwid, addresses) : '' };
  }

  return {
    world,
    array,
    kernel,
    deployment,
    control,
    host,
    addDisk,
    /** Where the volume is now, by the host's, the array's and Cinder's own accounts. */
    async stateOf({ volumeId, device, wwid }: { volumeId: string; device: string; wwid: string }) {
      if (kernel.disksOf(bystander).length !== ports.length) throw new Error("another guest's volume lost a path");
      if (unmappedInUse.includes(device)) throw new Error('it was unmapped while the host still had it');
      return {
        host: kernel.mapOf(wwid) || kernel.disksOf(wwid).length > 0 ? 'present' : 'clean',
        array: array.volumes.has(device) ? (array.isMasked(device) ? 'mapped' : 'unmapped') : 'gone',
        cinder: (await cinder.volume(volumeId))?.status ?? 'gone',
      };
    },
    async rollBack(instance: string, by = 'a test') {
      const input = { instance, ticket: randomUUID(), requestedAt: Date.now(), origin: { by } };
      const workflowId = await submit(deployment.client, rollbackRequest({ format: 1, ...input }));
      const handle = deployment.client.workflow.getHandle(workflowId);
      const items = async () => (await describeWork(deployment.client, workflowId)).items;
      return {
        workflowId,
        handle,
        /** Such as `unmap: service-token-needed`. */
        async heldAt() {
          const held = (await items()).flatMap((item) => ('step' in item && 'blocker' in item ? item : []));
          return held.map(({ step, blocker }) => `${step}: ${blocker.code}`).join();
        },
        endings: async () => (await handle.result()).items,
        /** Its own steps that were recorded, and the workflows that it started, in order. */
        async steps() {
          const own = (await deployment.completedSteps(workflowId)).filter((step) => step !== 'watchWork');
          const children = ((await handle.fetchHistory()).events ?? []).flatMap(
            (event) => event.childWorkflowExecutionStartedEventAttributes?.workflowExecution?.workflowId ?? [],
          );
          return { own, children };
        },
      };
    },
    async close() {
      await deployment.close();
      await simulatedHost.close();
    },
  };
}

export const UNTOUCHED = { host: 'present', array: 'mapped', cinder: 'in-use' };
export const DETACHED = { host: 'clean', array: 'mapped', cinder: 'in-use' };
export const KEPT = { host: 'clean', array: 'unmapped', cinder: 'available' };
export const DELETED = { host: 'clean', array: 'gone', cinder: 'gone' };

export async function startSimulatedRig(conf?: Sections) {
  const dir = mkdtempSync(join(tmpdir(), 'unmoor-'));
  const [openstack, unisphere] = await Promise.all([startOpenStack({ dir }), startUnisphere({ dir })]);
  const rig = await startRig(simulatedWorld(openstack, unisphere.array), unisphere.writeCinderConf(), conf);
  return {
    ...rig,
    openstack,
    unisphere,
    async close() {
      await rig.close();
      await Promise.all([openstack.close(), unisphere.close()]);
      rmSync(dir, { recursive: true });
    },
  };
}
