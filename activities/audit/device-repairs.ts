// The repairs that change an array. Each write passes the gate in src/vmax/delete/guard.ts.
import type { Client } from '@temporalio/client';
import { z } from 'zod';
import { repairBlockers as blockers, REPAIRS, type RepairInput } from '../../src/contract/repair.ts';
import type { Blocker, Ending } from '../../src/contract/report.ts';
import type { CinderVolume } from '../../src/openstack/cinder.ts';
import { required } from '../../src/openstack/cloud.ts';
import { idleOwners, unattachedOwners } from '../../src/openstack/repair-checks.ts';
import type { Logger } from '../../src/util/log.ts';
import type { VmaxArray } from '../../src/vmax/array.ts';
import type { ArrayStep, StepResult } from '../../src/vmax/delete/guard.ts';
import { identifyDevice } from '../../src/vmax/delete/identity.ts';
import { refusal } from '../../src/vmax/delete/plan.ts';
import { staleSnapshots, terminateStale } from '../../src/vmax/repair/snapshots.ts';
import { type Departure, planUnmap, unmap } from '../../src/vmax/repair/unmap.ts';
import { listSnapshots, readWwids } from '../../src/vmax/unisphere/inventory.ts';
import type { ArrayVolume } from '../../src/vmax/unisphere/resources.ts';
import { askHosts } from '../../src/work/fleet.ts';
import type { ArrayAccess } from '../array/access.ts';
import { name } from '../array/inputs.ts';
import { activity, type StepContext } from '../context.ts';
import { done, refused } from './endings.ts';

type ExportRepair = RepairInput<'stale-export'>;
type SnapshotRepair = RepairInput<'stale-snapshot'>;

const departure = z.object({ group: name, destination: name.optional() });
const unmapInput = REPAIRS['stale-export'].extend({ departures: z.array(departure) });

export interface DeviceRepairs {
  /** The plan is recorded, since a view that an interrupted unmap has deleted no longer shows whose group it was. */
  planUnmap(input: ExportRepair): Promise<Departure[] | Ending>;
  unmapDevice(input: z.infer<typeof unmapInput>): Promise<Ending>;
  terminateStaleSnapshots(input: SnapshotRepair): Promise<Ending>;
}

/** Gives the volumes whose data is on the device, or what stands against the write. */
type Consent = (claim: { volumeId: string; name: string }) => Promise<CinderVolume[] | Blocker>;

interface Opened {
  array: VmaxArray;
  volume: ArrayVolume;
  step: ArrayStep;
  /** Why the gate has turned a write down. */
  refusalOf(result: StepResult): Ending;
}

/** Finds the device, and makes the step whose gate asks `consent` before each write. */
async function openDevice(
  access: ArrayAccess,
  input: ExportRepair | SnapshotRepair,
  { audit, signal }: StepContext,
  consent: Consent,
): Promise<Opened | Blocker> {
  const { volumeId, device } = input;
  const array = await access.open(input.array);
  // After a migration, a device that is named for the volume's own id is another volume's.
  const name = (await required(access.cloud()).cinder.volume(volumeId))?.nameId ?? volumeId;
  const target = { volumeId: name, array: input.array, device };
  const seen = await array.failover.through((connection) => identifyDevice(connection, target, 'inspection'));
  if (seen.kind === 'gone') return blockers.outdated(seen.message);
  if (seen.kind === 'unidentified') return blockers.outdated(`device ${device} is not named for this volume`);
  const { volume } = seen;
  const unfit = refusal({ volume: { ...volume, exported: false }, groups: [] });
  if (unfit) return unfit;

  let objection: Blocker | undefined;
  const step: ArrayStep = {
    target,
    groups: volume.groups,
    keepsData: true,
    audit,
    async askCinder() {
      const owners = await consent({ volumeId, name });
      objection = 'code' in owners ? owners : undefined;
      return 'code' in owners ? undefined : { bareName: owners.length > 0 };
    },
    async mayWrite() {
      await access.requireRunning(target.array, 1);
      signal.throwIfAborted();
    },
  };
  await step.askCinder();
  const refusalOf = (result: StepResult): Ending => {
    const change = result.kind === 'gone' ? result.message : 'the device changed on the array just before the write';
    return refused(objection ?? blockers.outdated(change));
  };
  return objection ?? { array, volume, step, refusalOf };
}

export function deviceRepairs(log: Logger, access: ArrayAccess, client: Client): DeviceRepairs {
  /** The host is asked before Cinder, since Cinder knows of an attach before the host does. */
  async function openExport(
    input: ExportRepair,
    context: StepContext,
  ): Promise<(Opened & { initiators: string[] }) | Blocker> {
    const { host, origin, skipCinderCheck } = input;
    let initiators: string[] = [];
    const opened = await openDevice(access, input, context, async (claim) => {
      const array = await access.open(input.array);
      const wwids = await array.failover.through((connection) => readWwids(connection, input.device));
      const answer = (await askHosts(client, [host], 'inventory', origin)).get(host);
      if (answer?.worker !== 'up') return blockers.hostSilent(host, answer?.reason ?? 'it did not answer');
      initiators = answer.report.initiators;
      const owners = await unattachedOwners(required(access.cloud()), { ...claim, skipCinderCheck });
      const held = answer.report.volumes.find(({ wwid }) => wwids.includes(wwid));
      return held && !('code' in owners) ? blockers.hostHasIt(host, held.wwid) : owners;
    });
    return 'code' in opened ? opened : { ...opened, initiators };
  }

  return {
    planUnmap: activity(log, REPAIRS['stale-export'], async (input, context): Promise<Departure[] | Ending> => {
      const opened = await openExport(input, context);
      if ('code' in opened) return refused(opened);
      const { array, volume, initiators } = opened;
      const plan = await array.failover.through((connection) => planUnmap(connection, volume, initiators));
      if (plan.departures.length > 0) return plan.departures;
      if (plan.otherViews.length > 0) return refused(blockers.otherInitiators(input.host, plan.otherViews));
      return done('already-gone', `device ${input.device} is not exported`);
    }),

    unmapDevice: activity(log, unmapInput, async (input, context) => {
      const opened = await openExport(input, context);
      if ('code' in opened) return refused(opened);
      const result = await unmap(opened.array, opened.step, input.departures);
      if (result.kind !== 'done') return opened.refusalOf(result);
      const seen = await opened.array.failover.through((connection) =>
        identifyDevice(connection, opened.step.target, 'inspection'),
      );
      const left = input.departures.find(({ group }) => 'volume' in seen && seen.volume.groups.includes(group));
      if (left) throw new Error(`device ${input.device} is still in ${left.group} after its removal`);
      return done('unmapped', `device ${input.device} is no longer exported to ${input.host}`);
    }),

    terminateStaleSnapshots: activity(log, REPAIRS['stale-snapshot'], async (input, context) => {
      const { device, asOf, dryRun } = input;
      const opened = await openDevice(access, input, context, (claim) => idleOwners(required(access.cloud()), claim));
      if ('code' in opened) return refused(opened);
      const { array, step } = opened;
      let before = Number.POSITIVE_INFINITY;
      for (let terminated = 0; ; terminated++) {
        const listed = await array.failover.through((connection) => listSnapshots(connection, device));
        const stale = staleSnapshots(device, listed, asOf ? Date.parse(asOf) : 0);
        const oldest = stale.at(-1);
        if (!oldest)
          return done(terminated > 0 ? 'terminated' : 'already-gone', `device ${device} has no stale snapshot`);
        if (dryRun) return done('would-terminate', stale.map((each) => each.name).join(', '));
        if (stale.length >= before) throw new Error(`device ${device} still has a snapshot after its termination`);
        before = stale.length;
        const result = await terminateStale(array, step, oldest, listed);
        if (result.kind !== 'done') return opened.refusalOf(result);
      }
    }),
  };
}
