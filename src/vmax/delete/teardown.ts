// The writes of a delete. Each reads the array again, does nothing if its work is done, and can be run twice.

import { blockers } from '../../contract/array-blockers.ts';
import type { VmaxArray } from '../array.ts';
import type { Connection } from '../unisphere/connection.ts';
import { ArrayFault } from '../unisphere/fault.ts';
import { type ArrayVolume, readSessions, readVolume, type Snapshot } from '../unisphere/resources.ts';
import { type ArrayStep, auditWrite, CHANGED, checkBeforeWrite, DONE, type StepResult } from './guard.ts';
import { ownership, type Target } from './identity.ts';
import { findLink, isDisposable, isSafeToUnlink, type LinkRef, type SnapshotRef, snapshotsMatching } from './snapvx.ts';

interface Write {
  action: string;
  method: 'PUT' | 'DELETE';
  path: string;
  body?: object;
  identity?: Record<string, string | number | undefined>;
}

/** Takes a write slot, reads the volume and the snapshots of `source`, and sends the write that `choose` returns. */
export function guardedWrite(
  array: VmaxArray,
  step: ArrayStep,
  source: string | undefined,
  choose: (volume: ArrayVolume, snapshots: Snapshot[], connection: Connection) => Write | StepResult,
): Promise<StepResult> {
  return array.failover.through((connection) =>
    connection.server.writeSlot(async () => {
      const sessions = source === undefined ? undefined : await readSessions(connection, source, 'check');
      const volume = await checkBeforeWrite(connection, step);
      if ('kind' in volume) return volume;
      const write = choose(volume, sessions?.snapshots ?? [], connection);
      if ('kind' in write) return write;
      await step.mayWrite();
      auditWrite(step, volume, write.action, write.identity);
      await connection.write(write.method, write.path, `to ${write.action} for device ${volume.device}`, write.body);
      return DONE;
    }),
  );
}

export function snapshotRequest(
  connection: Connection,
  { source, name, snapId, generation }: SnapshotRef & { generation?: number },
  body: object = {},
): Pick<Write, 'path' | 'body' | 'identity'> {
  const key = snapId === undefined ? { generation } : { snap_id: snapId };
  return {
    path: `${connection.replication}/snapshot/${encodeURIComponent(name)}`,
    body: { deviceNameListSource: [{ name: source }], ...key, ...body },
    identity: { source, snapshot: name, ...key },
  };
}

function unlinkRequest(connection: Connection, snapshot: SnapshotRef, target: string, symforce = false): Write {
  const flags = { force: false, symforce, star: false, exact: false, remote: false, copy: false };
  const write = snapshotRequest(connection, snapshot, {
    action: 'Unlink',
    deviceNameListTarget: [{ name: target }],
    ...flags,
  });
  const action = symforce ? 'unlink with symforce' : 'unlink';
  return { ...write, action, method: 'PUT', identity: { ...write.identity, target } };
}

/** Frees one target of the volume's snapshots, or ends a restore. The target is someone's live volume: never forced. */
export function unlinkTarget(array: VmaxArray, step: ArrayStep, ref: LinkRef): Promise<StepResult> {
  const { device } = step.target;
  return array.serialize(ref, () =>
    guardedWrite(array, step, device, (_, snapshots, connection) => {
      const found = findLink(snapshotsMatching(snapshots, ref), ref.target);
      if (!found) return DONE;
      if (!isDisposable(found.snapshot) || !isSafeToUnlink(found.link)) return CHANGED;
      if (ref.target !== device) return unlinkRequest(connection, found.snapshot, ref.target);
      return {
        action: 'end a restore',
        method: 'DELETE',
        ...snapshotRequest(connection, found.snapshot, { restore: true }),
      };
    }),
  );
}

/**
 * Unlinks the volume from its source. A finished link stays finished, so if the inspection has just seen it and its
 * snapshot has a stable id, the source need not be read again.
 */
export function unlinkFromSource(
  array: VmaxArray,
  step: ArrayStep,
  ref: SnapshotRef & { symforce: boolean },
  justSeen: boolean,
): Promise<StepResult> {
  const { device } = step.target;
  const skipRead = justSeen && ref.snapId !== undefined && !ref.symforce;
  return array.serialize(ref, () =>
    guardedWrite(array, step, skipRead ? undefined : ref.source, (volume, snapshots, connection) => {
      if (!volume.isTarget) return DONE;
      if (volume.isSource) return CHANGED;
      if (skipRead) return unlinkRequest(connection, ref, device);
      const found = findLink(snapshotsMatching(snapshots, ref), device);
      if (!found) return CHANGED;
      const needsSymforce = !isSafeToUnlink(found.link);
      if (needsSymforce && !ref.symforce) return CHANGED;
      return unlinkRequest(connection, found.snapshot, device, needsSymforce);
    }),
  );
}

/** Does nothing to a snapshot that still has links: the delete of its last target terminates it. */
export async function terminateSnapshot(array: VmaxArray, step: ArrayStep, ref: SnapshotRef): Promise<StepResult> {
  // On another volume, a generation could come to mean the snapshot that Cinder is about to link.
  if (ref.source !== step.target.device && ref.snapId === undefined) return DONE;
  return array.serialize(ref, () =>
    guardedWrite(array, step, ref.source, (_, snapshots, connection) => {
      const idle = snapshotsMatching(snapshots, ref).find(
        (snapshot) => isDisposable(snapshot) && snapshot.links.length === 0,
      );
      return idle ? { action: 'terminate a snapshot', method: 'DELETE', ...snapshotRequest(connection, idle) } : DONE;
    }),
  );
}

export async function leaveGroups(array: VmaxArray, step: ArrayStep): Promise<StepResult> {
  for (const group of step.groups) {
    const result = await array.batches.leave(group, step);
    if (result.kind !== 'done') return result;
  }
  return DONE;
}

function eraseIfUnused(array: VmaxArray, step: ArrayStep, write: Omit<Write, 'path'>): Promise<StepResult> {
  return guardedWrite(array, step, undefined, (volume, _, { provisioning }) => {
    if (volume.groups.length > 0 || volume.isSource || volume.isTarget) return CHANGED;
    return { ...write, path: `${provisioning}/volume/${volume.device}` };
  });
}

export function deallocate(array: VmaxArray, step: ArrayStep): Promise<StepResult> {
  const body = { editVolumeActionParam: { freeVolumeParam: { free_volume: true } } };
  return eraseIfUnused(array, step, { action: 'free the tracks', method: 'PUT', body });
}

export function deleteDevice(array: VmaxArray, step: ArrayStep): Promise<StepResult> {
  return eraseIfUnused(array, step, { action: 'delete the volume', method: 'DELETE' });
}

/** Follows a delete that this array acknowledged, which is why its 404 is not checked against the volume list. */
export function confirmGone(array: VmaxArray, target: Target): Promise<StepResult> {
  return array.failover.through(async (connection) => {
    const volume = await readVolume(connection, target.device, 'inspection');
    if (!volume || ['other', 'unknown'].includes(ownership(volume.identifier, target))) return DONE;
    throw new ArrayFault(
      blockers.badReply(connection.server.name, `device ${target.device} still exists after its delete`),
    );
  });
}
