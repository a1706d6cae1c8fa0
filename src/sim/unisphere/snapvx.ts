// The simulator's per-volume SnapVX routes, which Unisphere keeps under /private.
import { z } from 'zod';
import { fractionElapsed, type SimArray, type SimLink, type SimSnapshot } from './array.ts';
import { flag, namesOf, type UnisphereCall, type UnisphereRoutes } from './call.ts';
import { Refusal } from './refusal.ts';

const devices = z.array(z.object({ name: z.string() })).transform(namesOf);

const snapshotCall = z.object({
  deviceNameListSource: devices,
  snap_id: z.coerce.number().optional(),
  generation: z.coerce.number().default(0),
  restore: flag,
});
const linkCall = snapshotCall.extend({
  action: z.enum(['Link', 'Unlink']),
  deviceNameListTarget: devices,
  copy: flag,
  symforce: flag,
});

function linkState({ copy, state }: SimLink, restored: boolean, ready: boolean): string {
  if (state !== undefined) return state;
  if (restored) return ready ? 'Restored' : 'RestoreInProg';
  if (copy) return ready ? 'Copied' : 'CopyInProg';
  return 'Linked';
}

function describeLink({ source }: SimSnapshot, link: SimLink): object {
  const { target, copy, startedAt, readyAt } = link;
  const ready = Date.now() >= readyAt;
  const restored = target === source;
  return {
    targetDevice: target,
    state: linkState(link, restored, ready),
    copy,
    // The define pass of a copy ends long before the copy does.
    defined: copy || ready,
    percentageCopied: copy ? Math.floor(100 * fractionElapsed(startedAt, readyAt)) : 0,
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
  const { identifier } = array.volume(device);
  const origin = array.originOf(device);
  return {
    // PowerMaxOS 5978.711 dropped the label.
    deviceName: identifier && array.api < 92 ? `${device}:${identifier}` : device,
    snapshotSrcs: array.snapshotsOf(device).map((snapshot) => ({
      ...describeSnapshot(array, snapshot, 'snap_id'),
      ...(snapshot.links.length > 0 && { linkedDevices: snapshot.links.map((link) => describeLink(snapshot, link)) }),
    })),
    snapshotLnks: origin?.links
      .filter(({ target }) => target === device)
      .map((link) => ({ ...describeLink(origin, link), linkSourceName: origin.source })),
  };
}

/** The SnapVX part of a row of the private volume list. */
export function timeFinderInfo(array: SimArray, device: string): object {
  const origin = array.originOf(device);
  const srcSnapshotGenInfo = array.snapshotsOf(device).map((snapshot) => ({
    snapshotHeader: { ...describeSnapshot(array, snapshot, 'snapid'), device, timestamp: snapshot.takenAt },
    lnkSnapshotGenInfo: snapshot.links.map((link) => describeLink(snapshot, link)),
  }));
  const tgtSrcSnapshotGenInfo = origin && {
    ...describeSnapshot(array, origin, 'snapid'),
    sourceDevice: origin.source,
    targetDevice: device,
  };
  const snapVXSrc = srcSnapshotGenInfo.length > 0;
  const snapVXSession: object[] = [];
  if (snapVXSrc) snapVXSession.push({ srcSnapshotGenInfo });
  if (origin) snapVXSession.push({ tgtSrcSnapshotGenInfo });
  return { snapVXSrc, snapVXTgt: Boolean(origin), snapVXSession };
}

function findSnapshot(
  { array, params: [name] }: UnisphereCall,
  source: string,
  key: z.infer<typeof snapshotCall>,
): SimSnapshot {
  if (key.snap_id !== undefined && array.api < 92) throw new Refusal('Unrecognized field "snap_id"', 400);
  const generations = array.snapshotsOf(source).filter((snapshot) => snapshot.name === name);
  const found = key.snap_id ? generations.find(({ snapId }) => snapId === key.snap_id) : generations[key.generation];
  if (found) return found;
  throw new Refusal(`Could not find snapshot ${name} on ${source}`, 404);
}

function establish({ array, body, params: [name = ''] }: UnisphereCall): object {
  if (!/^[\w-]{1,32}$/.test(name)) throw new Refusal(`${name} is not a valid snapshot name`, 400);
  const sources = snapshotCall.parse(body).deviceNameListSource.map((source) => array.volume(source));
  for (const { device } of sources) array.addSnapshot(device, { name });
  return {};
}

function linkTarget(array: SimArray, snapshot: SimSnapshot, target: string, copy: boolean): void {
  if (array.originOf(target)) throw new Refusal(`Device ${target} is already a Copy session Target device`);
  if (target === snapshot.source) throw new Refusal('A snapshot cannot be linked to its source');
  if (array.volume(target).gigabytes < array.volume(snapshot.source).gigabytes) {
    throw new Refusal(`Device ${target} is smaller than its source`);
  }
  array.link(snapshot, target, { copy, readyInMs: array.linkMs });
}

function linkOrUnlink(call: UnisphereCall): object {
  const body = linkCall.parse(call.body);
  const { deviceNameListSource: sources, deviceNameListTarget: targets } = body;
  if (sources.length !== targets.length) throw new Refusal('The number of source and target devices must be equal');
  for (const [at, source] of sources.entries()) {
    const [snapshot, target] = [findSnapshot(call, source, body), targets[at] ?? ''];
    if (body.action === 'Link') linkTarget(call.array, snapshot, target, body.copy);
    else call.array.unlink(snapshot, target, body.symforce);
  }
  return {};
}

function terminate(call: UnisphereCall): undefined {
  const body = snapshotCall.parse(call.body);
  for (const source of body.deviceNameListSource) {
    const snapshot = findSnapshot(call, source, body);
    if (body.restore) call.array.endRestore(snapshot);
    else call.array.terminate(snapshot);
  }
}

export const SNAPVX_ROUTES: UnisphereRoutes = {
  'GET /private/{v}/replication/symmetrix/{A}/volume/*/snapshot': sessions,
  'POST /private/{v}/replication/symmetrix/{A}/snapshot/*': establish,
  'PUT /private/{v}/replication/symmetrix/{A}/snapshot/*': linkOrUnlink,
  'DELETE /private/{v}/replication/symmetrix/{A}/snapshot/*': terminate,
};
