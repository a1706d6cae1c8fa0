// The simulator's per-volume SnapVX routes, which Unisphere keeps under /private.
import { z } from 'zod';
import { Refusal, type SimArray, type SimLink, type SimSnapshot, share } from './array.ts';
import type { UnisphereCall, UnisphereRoute } from './call.ts';

const truth = z.union([z.boolean(), z.stringbool()]).default(false);
const devices = z.array(z.object({ name: z.string() })).transform((list) => list.map(({ name }) => name));

const snapshotCall = z.object({
  deviceNameListSource: devices,
  snap_id: z.coerce.number().optional(),
  generation: z.coerce.number().default(0),
  restore: truth,
});
const unlinkCall = snapshotCall.extend({ action: z.literal('Unlink'), deviceNameListTarget: devices, symforce: truth });

function describeLink({ source }: SimSnapshot, { target, copy, startedAt, readyAt, state }: SimLink): object {
  const ready = Date.now() >= readyAt;
  const restored = target === source;
  const [during, after] = restored ? ['RestoreInProg', 'Restored'] : copy ? ['CopyInProg', 'Copied'] : [];
  return {
    targetDevice: target,
    state: state ?? (ready ? after : during) ?? 'Linked',
    copy,
    // The define pass of a copy ends long before the copy does.
    defined: copy || ready,
    percentageCopied: copy ? Math.floor(100 * share(startedAt, readyAt)) : 0,
    linked: !restored,
    restored,
  };
}

function describeSnapshot(array: SimArray, snapshot: SimSnapshot, idField: 'snap_id' | 'snapid'): object {
  return {
    snapshotName: snapshot.name,
    generation: array.generationOf(snapshot),
    ...(array.api >= 92 && { [idField]: snapshot.snapId }),
    state: 'Established',
    expired: snapshot.expired ?? false,
    secured: snapshot.secured ?? false,
  };
}

function sessions({ array, params: [device = ''] }: UnisphereCall): object {
  array.volume(device);
  const origin = array.originOf(device);
  return {
    deviceName: device,
    snapshotSrcs: array.snapshotsOf(device).map((snapshot) => ({
      ...describeSnapshot(array, snapshot, 'snap_id'),
      ...(snapshot.links.length > 0 && { linkedDevices: snapshot.links.map((link) => describeLink(snapshot, link)) }),
    })),
    snapshotLnks: origin?.links
      .filter(({ target }) => target === device)
      .map((link) => ({ ...describeLink(origin, link), linkSourceName: origin.source })),
  };
}

/** A row of the private volume list. */
export function privateVolume(array: SimArray, device: string): object {
  const origin = array.originOf(device);
  const srcSnapshotGenInfo = array.snapshotsOf(device).map((snapshot) => ({
    snapshotHeader: { ...describeSnapshot(array, snapshot, 'snapid'), device },
    lnkSnapshotGenInfo: snapshot.links.map((link) => describeLink(snapshot, link)),
  }));
  const tgtSrcSnapshotGenInfo = origin && {
    ...describeSnapshot(array, origin, 'snapid'),
    sourceDevice: origin.source,
    targetDevice: device,
  };
  const snapVXSrc = srcSnapshotGenInfo.length > 0;
  return {
    volumeHeader: { volumeId: device, userDefinedIdentifier: array.volume(device).identifier },
    timeFinderInfo: {
      snapVXSrc,
      snapVXTgt: Boolean(origin),
      snapVXSession: [...(snapVXSrc ? [{ srcSnapshotGenInfo }] : []), ...(origin ? [{ tgtSrcSnapshotGenInfo }] : [])],
    },
  };
}

function addressed(
  { array, params: [name] }: UnisphereCall,
  source: string,
  key: z.infer<typeof snapshotCall>,
): SimSnapshot {
  if (key.snap_id !== undefined && array.api < 92) throw new Refusal('Unrecognized field "snap_id"', 400);
  const namesakes = array.snapshotsOf(source).filter((snapshot) => snapshot.name === name);
  const found = key.snap_id ? namesakes.find(({ snapId }) => snapId === key.snap_id) : namesakes[key.generation];
  if (found) return found;
  throw new Refusal(`Could not find snapshot ${name} on ${source}`, 404);
}

function unlink(call: UnisphereCall): object {
  const body = unlinkCall.parse(call.body);
  const { deviceNameListSource: sources, deviceNameListTarget: targets } = body;
  if (sources.length !== targets.length) throw new Refusal('The number of source and target devices must be equal');
  for (const [at, source] of sources.entries()) {
    call.array.unlink(addressed(call, source, body), targets[at] ?? '', body.symforce);
  }
  return {};
}

function terminate(call: UnisphereCall): undefined {
  const body = snapshotCall.parse(call.body);
  for (const source of body.deviceNameListSource) {
    call.array[body.restore ? 'endRestore' : 'terminate'](addressed(call, source, body));
  }
}

export const SNAPVX_ROUTES: Record<string, UnisphereRoute> = {
  'GET /private/{v}/replication/symmetrix/{A}/volume/*/snapshot': sessions,
  'PUT /private/{v}/replication/symmetrix/{A}/snapshot/*': unlink,
  'DELETE /private/{v}/replication/symmetrix/{A}/snapshot/*': terminate,
};
