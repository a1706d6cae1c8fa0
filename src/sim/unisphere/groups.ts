// The simulated array's rules for changing storage groups. A refused change changes nothing.
import type { SimArray, SimGroup } from './array.ts';
import { Refusal } from './refusal.ts';

export function requireNotParent(array: SimArray, { name }: SimGroup): void {
  if (array.childrenOf(name).length > 0) throw new Refusal(`${name} is a parent, and can hold no device itself`);
}

function requireCanJoin(array: SimArray, group: SimGroup, devices: string[], leaving?: SimGroup): void {
  requireNotParent(array, group);
  for (const device of devices) {
    array.volume(device);
    const others = array.groupsOf(device).filter((other) => other !== leaving);
    if (others.includes(group)) throw new Refusal(`Device ${device} is already a member of ${group.name}`);
    if (group.serviceLevel && others.some(({ serviceLevel }) => serviceLevel)) {
      throw new Refusal('A device cannot belong to more than one storage group in use by FAST');
    }
  }
}

function requireMembers({ name, devices: members }: SimGroup, devices: string[]): void {
  const stranger = devices.find((device) => !members.has(device));
  if (stranger) throw new Refusal(`Device ${stranger} is not a member of ${name}`);
}

/** A masking view must be deleted before its last device goes. */
function requireViewsKeepADevice(array: SimArray, group: SimGroup, leaving: string[], destination?: SimGroup): void {
  const kept = destination ? array.viewsOf(destination) : [];
  for (const view of array.viewsOf(group).filter((each) => !kept.includes(each))) {
    if (array.devicesIn(view.group).every((device) => leaving.includes(device))) {
      throw new Refusal(`The masking view ${view.name} would be left with no device`);
    }
  }
}

export function addDevices(array: SimArray, group: SimGroup, devices: string[]): void {
  requireCanJoin(array, group, devices);
  for (const device of devices) group.devices.add(device);
}

/** With a destination this is a move, in which a device keeps its LUN in the views that show both groups. */
export function removeDevices(array: SimArray, group: SimGroup, devices: string[], destination?: SimGroup): void {
  requireMembers(group, devices);
  requireViewsKeepADevice(array, group, devices, destination);
  if (destination === group) throw new Refusal(`The devices are already in ${group.name}`);
  if (destination) requireCanJoin(array, destination, devices, group);
  for (const device of devices) destination?.devices.add(device);
  array.leaveGroup(group, devices);
}

export function addChildren(array: SimArray, parent: SimGroup, children: SimGroup[]): void {
  if (parent.devices.size > 0 || parent.parent) throw new Refusal(`${parent.name} cannot be a parent`);
  for (const child of children) {
    requireNotParent(array, child);
    if (child.parent) throw new Refusal(`${child.name} is already a child of ${child.parent}`);
    if (child.serviceLevel && parent.serviceLevel) throw new Refusal('Both parent and child have a service level');
  }
  for (const child of children) child.parent = parent.name;
}

export function removeChildren(array: SimArray, parent: SimGroup, children: SimGroup[], force: boolean): void {
  const stranger = children.find((child) => child.parent !== parent.name);
  if (stranger) throw new Refusal(`${stranger.name} is not a child of ${parent.name}`);
  if (array.viewsOf(parent).length > 0 && !force) throw new Refusal(`${parent.name} is in a masking view`);
  const leaving = children.flatMap(({ devices }) => [...devices]);
  requireViewsKeepADevice(array, parent, leaving);
  for (const child of children) child.parent = undefined;
}

export function deleteGroup(array: SimArray, group: SimGroup): void {
  if (array.viewsOf(group).length > 0) throw new Refusal(`${group.name} is in a masking view`);
  for (const child of array.childrenOf(group.name)) child.parent = undefined;
  array.groups.delete(group.name);
}
