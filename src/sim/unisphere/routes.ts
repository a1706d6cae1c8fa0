// The simulator's system and provisioning routes.
import { z } from 'zod';
import { GENERATIONS, Refusal, type SimArray, type SimView } from './array.ts';
import type { UnisphereCall, UnisphereRoute } from './call.ts';
import { privateVolume, SNAPVX_ROUTES } from './snapvx.ts';

const volumeId = z.array(z.string());

const groupEdit = z.object({
  editStorageGroupActionParam: z.strictObject({
    removeVolumeParam: z.object({ volumeId }).optional(),
    moveVolumeToStorageGroupParam: z.object({ volumeId, storageGroupId: z.string() }).optional(),
    removeStorageGroupParam: z.object({ storageGroupId: z.array(z.string()) }).optional(),
  }),
});

const volumeEdit = z.object({
  editVolumeActionParam: z.strictObject({
    freeVolumeParam: z.object({}).optional(),
    modifyVolumeIdentifierParam: z
      .object({ volumeIdentifier: z.object({ identifier_name: z.string().optional() }) })
      .optional(),
  }),
});

/** Unisphere leaves an empty list out. */
const unlessEmpty = <T>(list: T[]): T[] | undefined => (list.length > 0 ? list : undefined);

export function supportedApis({ api }: SimArray): string[] {
  return {
    84: ['84'],
    90: ['90', '84'],
    91: ['91', '90', '84'],
    92: ['92', '91', '90'],
    100: ['100', '92', '91'],
    103: ['103', '102', '101'],
  }[api];
}

function version(array: SimArray, served: boolean): object {
  if (!served) throw new Refusal('Could not find resource', 404);
  const apis = array.api >= 100 && { api_version: `${array.api}`, supported_api_versions: supportedApis(array) };
  return { version: GENERATIONS[array.api].version, ...apis };
}

function system({ array }: UnisphereCall): object {
  const { model, ucode } = GENERATIONS[array.api];
  return { symmetrixId: array.serial, model, local: true, [array.api >= 100 ? 'microcode' : 'ucode']: ucode };
}

function volume({ array, params: [device = ''] }: UnisphereCall): object {
  const found = array.volume(device);
  const groups = array.groupsOf(device).map(({ name }) => name);
  return {
    volumeId: device,
    type: 'TDEV',
    emulation: 'FBA',
    status: 'Ready',
    volume_identifier: found.identifier,
    wwn: array.wwn(device),
    effective_wwn: array.wwn(device),
    has_effective_wwn: false,
    cap_gb: found.gigabytes,
    allocated_percent: array.allocation(found),
    num_of_storage_groups: groups.length,
    storageGroupId: unlessEmpty(groups),
    num_of_front_end_paths: array.isMasked(device) ? 2 : 0,
    snapvx_source: array.snapshotsOf(device).length > 0,
    snapvx_target: array.originOf(device) !== undefined,
    rdfGroupId: found.rdfGroup === undefined ? undefined : [{ rdf_group_number: found.rdfGroup, label: 'os-sync' }],
  };
}

function matchingDevices({ array, query }: UnisphereCall): string[] {
  const [name, wwn, group] = ['volume_identifier', 'wwn', 'storageGroupId'].map((filter) => query.get(filter));
  return [...array.volumes.values()]
    .filter(({ identifier }) => !name || identifier?.includes(name.replace('<like>', '')))
    .filter(({ device }) => (!wwn || array.wwn(device) === wwn) && (!group || array.group(group).devices.has(device)))
    .map(({ device }) => device);
}

function editVolume(call: UnisphereCall): object {
  const [device = ''] = call.params;
  const { freeVolumeParam, modifyVolumeIdentifierParam: rename } = volumeEdit.parse(call.body).editVolumeActionParam;
  if (freeVolumeParam) call.array.free(device);
  if (rename) call.array.volume(device).identifier = rename.volumeIdentifier.identifier_name;
  return volume(call);
}

function group({ array, params: [name = ''] }: UnisphereCall): object {
  const found = array.group(name);
  const children = [...array.groups.values()].filter(({ parent }) => parent === name);
  const views = array.viewsOf(found).map((view) => view.name);
  return {
    storageGroupId: name,
    slo: 'Diamond',
    srp: 'SRP_1',
    num_of_vols: [found, ...children].reduce((sum, { devices }) => sum + devices.size, 0),
    num_of_child_sgs: children.length,
    num_of_masking_views: views.length,
    maskingview: unlessEmpty(views),
    parent_storage_group: found.parent && [found.parent],
    child_storage_group: unlessEmpty(children.map((child) => child.name)),
    snapshot_policies: unlessEmpty(found.policies),
  };
}

function editGroup(call: UnisphereCall): object {
  const { array } = call;
  const [name = ''] = call.params;
  const edit = groupEdit.parse(call.body).editStorageGroupActionParam;
  const { removeVolumeParam: remove, moveVolumeToStorageGroupParam: move } = edit;
  const destination = move && array.group(move.storageGroupId);
  const leaving = (remove ?? move)?.volumeId ?? [];
  array.leaveGroup(name, leaving);
  for (const device of leaving) destination?.devices.add(device);
  for (const child of edit.removeStorageGroupParam?.storageGroupId ?? []) array.group(child).parent = undefined;
  return group(call);
}

function deleteGroup({ array, params: [name = ''] }: UnisphereCall): undefined {
  if (array.viewsOf(array.group(name)).length > 0) throw new Refusal(`${name} is in a masking view`);
  array.groups.delete(name);
  for (const child of array.groups.values()) if (child.parent === name) child.parent = undefined;
}

function view({ array, params: [name = ''] }: UnisphereCall): SimView {
  const found = array.views.get(name);
  if (found) return found;
  throw new Refusal(`Could not find masking view ${name}`, 404);
}

const SLO = '/{v}/sloprovisioning/symmetrix/{A}';

/** By method and path. `{v}` is a supported API version, `{A}` the array's serial, and `*` any one part. */
export const ROUTES: Record<string, UnisphereRoute> = {
  'GET /version': ({ array }) => version(array, array.api >= 91),
  'GET /system/version': ({ array }) => version(array, array.api === 90),
  'GET /{v}/system/version': ({ array }) => version(array, array.api < 100),
  'GET /{v}/system/symmetrix/{A}': system,
  'GET /{v}/sloprovisioning/symmetrix': ({ array }) => ({ symmetrixId: [array.serial] }),
  [`GET ${SLO}/slo`]: () => ({ sloId: ['Diamond', 'Optimized'] }),
  [`GET ${SLO}/volume`]: (call) => call.iterate(matchingDevices(call).map((device) => ({ volumeId: device }))),
  [`GET /private${SLO}/volume`]: (call) =>
    call.iterate(matchingDevices(call).map((id) => privateVolume(call.array, id))),
  [`GET ${SLO}/volume/*`]: volume,
  [`PUT ${SLO}/volume/*`]: editVolume,
  [`DELETE ${SLO}/volume/*`]: ({ array, params: [device = ''] }) => void array.delete(device),
  [`GET ${SLO}/storagegroup/*`]: group,
  [`PUT ${SLO}/storagegroup/*`]: editGroup,
  [`DELETE ${SLO}/storagegroup/*`]: deleteGroup,
  [`GET ${SLO}/maskingview/*`]: (call) => {
    const { name, host, group: storageGroupId } = view(call);
    return { maskingViewId: name, hostId: host, portGroupId: 'PG1', storageGroupId };
  },
  [`DELETE ${SLO}/maskingview/*`]: (call) => void call.array.views.delete(view(call).name),
  ...SNAPVX_ROUTES,
};
