// The simulator's volume routes.
import { z } from 'zod';
import { indexBy } from '../../host/lookup.ts';
import { namesOf, SLO, type UnisphereCall, type UnisphereRoutes, unlessEmpty } from './call.ts';
import { Refusal } from './refusal.ts';
import { timeFinderInfo } from './snapvx.ts';

/** A cylinder is 15 tracks of 128 KiB. */
const CYLINDERS_PER_GB = 1024 ** 2 / (15 * 128);

export const volumeIdentifier = z.object({ identifier_name: z.string().max(64).optional() });
export const volumeSize = z.object({ volume_size: z.coerce.number().positive(), capacityUnit: z.literal('GB') });

const volumeEdit = z.object({
  editVolumeActionParam: z.strictObject({
    freeVolumeParam: z.object({}).optional(),
    modifyVolumeIdentifierParam: z.object({ volumeIdentifier }).optional(),
    expandVolumeParam: z.object({ volumeAttribute: volumeSize }).optional(),
  }),
});

function volume({ array, params: [device = ''] }: UnisphereCall): object {
  const found = array.volume(device);
  const groups = namesOf(array.groupsOf(device));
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
    cap_cyl: Math.ceil(found.gigabytes * CYLINDERS_PER_GB),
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
  const members = group ? new Set(array.devicesIn(group)) : undefined;
  return [...array.volumes.values()]
    .filter(({ identifier }) => !name || identifier?.includes(name.replace('<like>', '')))
    .filter(({ device }) => (!wwn || array.wwn(device) === wwn) && (!members || members.has(device)))
    .map(({ device }) => device);
}

function privateVolumes(call: UnisphereCall): object {
  const { array } = call;
  const groups = [...array.groups.values()];
  const groupsOf = indexBy(groups, ({ devices }) => [...devices]);
  const viewsOf = new Map(groups.map((group) => [group, array.viewsOf(group)]));
  const rows = matchingDevices(call).map((device) => {
    const { identifier, gigabytes, rdfGroup } = array.volume(device);
    const own = groupsOf.get(device) ?? [];
    const volumeHeader = {
      volumeId: device,
      [array.api >= 91 ? 'userDefinedIdentifier' : 'nameModifier']: identifier,
      emulationType: 'FBA',
      configuration: 'TDEV',
      serviceLevel: own.find(({ serviceLevel }) => serviceLevel)?.serviceLevel,
      capGB: gigabytes,
      storageGroup: unlessEmpty(namesOf(own)),
      numSymDevMaskingViews: new Set(own.flatMap((group) => viewsOf.get(group) ?? [])).size,
      wwn: array.wwn(device),
      effectiveWWN: array.wwn(device),
    };
    return { volumeHeader, rdfInfo: { RDF: rdfGroup !== undefined }, timeFinderInfo: timeFinderInfo(array, device) };
  });
  return call.iterate(rows);
}

function editVolume(call: UnisphereCall): object {
  const [device = ''] = call.params;
  const edit = volumeEdit.parse(call.body).editVolumeActionParam;
  const { freeVolumeParam: free, modifyVolumeIdentifierParam: rename, expandVolumeParam: expand } = edit;
  const edited = call.array.volume(device);
  if (free) call.array.free(device);
  if (rename) edited.identifier = rename.volumeIdentifier.identifier_name;
  if (expand) {
    const gigabytes = expand.volumeAttribute.volume_size;
    if (gigabytes <= edited.gigabytes) throw new Refusal(`Device ${device} can only be made larger`);
    edited.gigabytes = gigabytes;
  }
  return volume(call);
}

export const VOLUME_ROUTES: UnisphereRoutes = {
  [`GET ${SLO}/volume`]: (call) => call.iterate(matchingDevices(call).map((device) => ({ volumeId: device }))),
  [`GET /private${SLO}/volume`]: privateVolumes,
  [`GET ${SLO}/volume/*`]: volume,
  [`PUT ${SLO}/volume/*`]: editVolume,
  [`DELETE ${SLO}/volume/*`]: ({ array, params: [device = ''] }) => void array.delete(device),
};
