// The simulator's storage group routes.
import { z } from 'zod';
import { SERVICE_LEVELS, type SimArray, type SimGroup, SRP } from './array.ts';
import { flag, namesOf, SLO, type UnisphereCall, type UnisphereRoutes, unlessEmpty } from './call.ts';
import { addChildren, addDevices, deleteGroup, removeChildren, removeDevices, requireNotParent } from './groups.ts';
import { requireFreeName } from './refusal.ts';
import { volumeIdentifier, volumeSize } from './volume-routes.ts';

const names = z.array(z.string());

const newGroup = z.object({
  storageGroupId: z.string(),
  srpId: z.enum([SRP, 'None']),
  sloBasedStorageGroupParam: z.array(z.object({ sloId: z.enum(SERVICE_LEVELS) })).default([]),
});

const newVolumes = volumeSize.extend({
  num_of_vols: z.int().positive(),
  volumeIdentifier: volumeIdentifier.optional(),
});

const expansion = z.strictObject({
  addVolumeParam: z.object({ volumeAttributes: z.array(newVolumes) }).optional(),
  addSpecificVolumeParam: z.object({ volumeId: names }).optional(),
  addExistingStorageGroupParam: z.object({ storageGroupId: names }).optional(),
});

const groupEdit = z.object({
  editStorageGroupActionParam: z.strictObject({
    expandStorageGroupParam: expansion.optional(),
    removeVolumeParam: z.object({ volumeId: names }).optional(),
    moveVolumeToStorageGroupParam: z.object({ volumeId: names, storageGroupId: z.string() }).optional(),
    removeStorageGroupParam: z.object({ storageGroupId: names, force: flag }).optional(),
  }),
});

function describe(array: SimArray, group: SimGroup): object {
  const children = namesOf(array.childrenOf(group.name));
  const views = namesOf(array.viewsOf(group));
  return {
    storageGroupId: group.name,
    ...(group.serviceLevel && { slo: group.serviceLevel, srp: SRP }),
    num_of_vols: array.devicesIn(group.name).length,
    num_of_child_sgs: children.length,
    num_of_masking_views: views.length,
    maskingview: unlessEmpty(views),
    parent_storage_group: group.parent && [group.parent],
    child_storage_group: unlessEmpty(children),
    snapshot_policies: unlessEmpty(group.policies),
  };
}

function list({ array, query }: UnisphereCall): object {
  const [name, device, child] = ['storageGroupId', 'volumeId', 'child'].map((filter) => query.get(filter));
  const groups = [...array.groups.values()]
    .filter((group) => !name || group.name.includes(name.replace('<like>', '')))
    .filter((group) => !device || array.devicesIn(group.name).includes(device))
    .filter((group) => !child || flag.parse(child) === Boolean(group.parent));
  return { storageGroupId: namesOf(groups) };
}

function create({ array, body }: UnisphereCall): object {
  const { storageGroupId: name, sloBasedStorageGroupParam: levels } = newGroup.parse(body);
  requireFreeName(name, array.groups);
  return describe(array, array.addGroup(name, { serviceLevel: levels[0]?.sloId }));
}

function createVolumes(array: SimArray, group: SimGroup, wanted: z.infer<typeof newVolumes>): void {
  requireNotParent(array, group);
  for (let made = 0; made < wanted.num_of_vols; made++) {
    array.addVolume({
      device: array.lowestFreeDevice(),
      identifier: wanted.volumeIdentifier?.identifier_name,
      gigabytes: wanted.volume_size,
      groups: [group.name],
    });
  }
}

function edit({ array, body, params: [name = ''] }: UnisphereCall): object {
  const action = groupEdit.parse(body).editStorageGroupActionParam;
  const { removeVolumeParam: remove, moveVolumeToStorageGroupParam: move, removeStorageGroupParam: disown } = action;
  const {
    addVolumeParam,
    addSpecificVolumeParam: add,
    addExistingStorageGroupParam: adopt,
  } = action.expandStorageGroupParam ?? {};
  const group = array.group(name);
  const groupsNamed = (wanted: string[]): SimGroup[] => wanted.map((each) => array.group(each));

  for (const wanted of addVolumeParam?.volumeAttributes ?? []) createVolumes(array, group, wanted);
  if (add) addDevices(array, group, add.volumeId);
  if (remove) removeDevices(array, group, remove.volumeId);
  if (move) removeDevices(array, group, move.volumeId, array.group(move.storageGroupId));
  if (adopt) addChildren(array, group, groupsNamed(adopt.storageGroupId));
  if (disown) removeChildren(array, group, groupsNamed(disown.storageGroupId), disown.force);
  array.numberLuns();
  return describe(array, group);
}

export const GROUP_ROUTES: UnisphereRoutes = {
  [`GET ${SLO}/storagegroup`]: list,
  [`POST ${SLO}/storagegroup`]: create,
  [`GET ${SLO}/storagegroup/*`]: ({ array, params: [name = ''] }) => describe(array, array.group(name)),
  [`PUT ${SLO}/storagegroup/*`]: edit,
  [`DELETE ${SLO}/storagegroup/*`]: ({ array, params: [name = ''] }) => void deleteGroup(array, array.group(name)),
};
