// A simulated VMAX or PowerMax: its volumes, groups and SnapVX sessions, and the rules for changing them.
import { EventEmitter } from 'node:events';
import { assignLuns, type SimExport } from './luns.ts';
import { defaultPortGroups, ISCSI_PORT_GROUP, type IscsiTarget, iscsiPorts, type SimPort } from './ports.ts';
import { found, Refusal } from './refusal.ts';

export interface SimDevice {
  device: string;
  identifier?: string;
  gigabytes: number;
  allocatedPercent: number;
  /** How long a deallocation takes, and when one was started. */
  freeMs: number;
  freeStartedAt?: number;
  rdfGroup?: number;
  /** It was unlinked before it had all its data. */
  damaged?: boolean;
}

export interface SimGroup {
  name: string;
  devices: Set<string>;
  parent?: string;
  serviceLevel?: string;
  policies: string[];
}

export interface SimView {
  name: string;
  group: string;
  host: string;
  portGroup: string;
  /** By device. Read it through `exportsOf`. */
  luns?: Map<string, number>;
}

export interface SimLink {
  /** The source itself, for a restore. */
  target: string;
  copy: boolean;
  startedAt: number;
  /** When the copy, or without one the define pass, ends. Set it to 0 to end it now. */
  readyAt: number;
  /** Overrides the state that the link reports. */
  state?: string;
}

export interface SimSnapshot {
  source: string;
  name: string;
  snapId: number;
  takenAt: number;
  expired?: boolean;
  secured?: boolean;
  links: SimLink[];
}

export interface VolumeOptions extends Partial<SimDevice> {
  /** Gives the identifier `OS-<volumeId>`. */
  volumeId?: string;
  groups?: string[];
}

export interface LinkOptions {
  copy?: boolean;
  /** `Infinity` holds the link until `finishLink`. */
  readyInMs?: number;
}

/** What changes a device's data, for whoever keeps that data. */
export interface DataEvents {
  /** It is blank, even if its id has been used before. */
  created: [device: string];
  snapshot: [snapshot: SimSnapshot];
  linked: [snapshot: SimSnapshot, target: string];
}

export const GENERATIONS = {
  84: { version: 'V8.4.0.6', model: 'VMAX250F', ucode: '5977.1125.1125' },
  90: { version: 'V9.0.0.6', model: 'PowerMax_2000', ucode: '5978.221.221' },
  91: { version: 'V9.1.0.5', model: 'PowerMax_2000', ucode: '5978.444.444' },
  92: { version: 'V9.2.0.0', model: 'PowerMax_2000', ucode: '5978.711.711' },
  100: { version: 'V10.0.0.0', model: 'PowerMax_2500', ucode: '6079.125.0' },
  103: { version: 'V10.3.0.0', model: 'PowerMax_8500', ucode: '6079.275.0' },
};
export type Api = keyof typeof GENERATIONS;

export const SRP = 'SRP_1';
export const SERVICE_LEVELS = ['Diamond', 'Platinum', 'Gold', 'Silver', 'Bronze', 'Optimized'];
export const DEFAULT_GROUP = 'OS-SRP_1-Diamond-NONE-SG';

const FIRST_DEVICE = 0x12a;
const deviceId = (number: number): string => number.toString(16).toUpperCase().padStart(5, '0');

export class SimArray {
  readonly serial: string;
  readonly api: Api;
  volumes = new Map<string, SimDevice>();
  groups = new Map<string, SimGroup>();
  views = new Map<string, SimView>();
  /** Each host's initiators. */
  hosts = new Map<string, string[]>();
  portGroups = defaultPortGroups();
  /** Newest first, so that a snapshot's generation is its index among those of the same name. */
  snapshots: SimSnapshot[] = [];
  allowsSymforce = true;
  /** How long a link made through the API takes to copy or define. `Infinity` holds it until `finishLink`. */
  linkMs = 0;
  readonly events = new EventEmitter<DataEvents>();
  #lastDevice = FIRST_DEVICE - 1;
  #lastSnapId = 118_749_976_832;

  constructor(api: Api = 92, serial = '000197800123') {
    this.api = api;
    this.serial = serial;
  }

  /** Gives the device id. An id that is in use passes to the new volume, as if the old one had been deleted. */
  addVolume({ volumeId, groups = [DEFAULT_GROUP], ...given }: VolumeOptions = {}): string {
    const device = given.device ?? deviceId(++this.#lastDevice);
    if (this.volumes.has(device)) this.erase(device);
    const identifier = volumeId && `OS-${volumeId}`;
    this.volumes.set(device, { identifier, gigabytes: 10, allocatedPercent: 40, freeMs: 0, ...given, device });
    for (const name of groups) this.addGroup(name).devices.add(device);
    this.events.emit('created', device);
    return device;
  }

  /** The array gives a deleted volume's id, and so its WWN, to the next new one. */
  lowestFreeDevice(): string {
    let number = FIRST_DEVICE;
    while (this.volumes.has(deviceId(number))) number++;
    this.#lastDevice = Math.max(this.#lastDevice, number);
    return deviceId(number);
  }

  addGroup(name: string, given: Partial<SimGroup> = { serviceLevel: 'Diamond' }): SimGroup {
    const group = this.groups.get(name) ?? { name, devices: new Set(), policies: [], ...given };
    this.groups.set(name, group);
    return group;
  }

  addSnapshot(source: string, given: Partial<SimSnapshot> = {}): SimSnapshot {
    const name = `temp-${source}-snapshot_for_clone`;
    const snapshot = { source, name, snapId: ++this.#lastSnapId, takenAt: Date.now(), links: [], ...given };
    this.snapshots.unshift(snapshot);
    this.events.emit('snapshot', snapshot);
    return snapshot;
  }

  link(snapshot: SimSnapshot, target: string, { copy = false, readyInMs = 0 }: LinkOptions = {}): SimLink {
    const link = { target, copy, startedAt: Date.now(), readyAt: Date.now() + readyInMs };
    snapshot.links.push(link);
    this.events.emit('linked', snapshot, target);
    return link;
  }

  /** A new volume linked to a new temporary snapshot, as Cinder makes a clone. Gives the device id. */
  addClone(source: string, { copy, readyInMs, ...volume }: VolumeOptions & LinkOptions = {}): string {
    const device = this.addVolume(volume);
    this.link(this.addSnapshot(source), device, { copy, readyInMs });
    return device;
  }

  finishLink(target: string): void {
    for (const link of this.snapshots.flatMap(({ links }) => links)) {
      if (link.target === target) link.readyAt = 0;
    }
  }

  /** Moves the volume into a host's masking view, under Cinder's names. Gives the view's name. */
  mask(device: string, host = 'compute-1'): string {
    const portGroup = ISCSI_PORT_GROUP;
    const prefix = `OS-${host}-I`;
    const view = {
      name: `${prefix}-${portGroup}-MV`,
      group: `${prefix}-${portGroup}-SG`,
      host: `${prefix}-IG`,
      portGroup,
    };
    // Cinder cuts "DiamondNONE" to ten letters.
    const child = this.addGroup(`OS-${host}-${SRP}-DiamodNONE-${portGroup}`);
    child.parent = this.addGroup(view.group, {}).name;
    if (!this.hosts.has(view.host)) this.hosts.set(view.host, [`iqn.1993-08.org.debian:${host}`]);
    if (!this.views.has(view.name)) this.views.set(view.name, view);
    this.groups.get(DEFAULT_GROUP)?.devices.delete(device);
    child.devices.add(device);
    this.numberLuns();
    return view.name;
  }

  unmask(device: string): void {
    for (const group of this.groupsOf(device)) if (this.viewsOf(group).length > 0) group.devices.delete(device);
    this.addGroup(DEFAULT_GROUP).devices.add(device);
    this.numberLuns();
  }

  setIscsiPorts(targets: IscsiTarget[]): void {
    this.portGroups.set(ISCSI_PORT_GROUP, iscsiPorts(targets));
  }

  /** What each initiator sees now through the masking views. */
  exports(): SimExport[] {
    return [...this.views.values()].flatMap((view) => this.exportsOf(view));
  }

  exportsOf(view: SimView): SimExport[] {
    const luns = [...this.#lunsOf(view)];
    const initiators = this.hosts.get(view.host) ?? [];
    return initiators.flatMap((initiator) => luns.map(([device, lun]) => ({ initiator, lun, device })));
  }

  /** Call it after each change to what a view shows, because the numbers depend on the order of the changes. */
  numberLuns(): void {
    for (const view of this.views.values()) this.#lunsOf(view);
  }

  /** Removes a volume with all its sessions, as another administrator might. */
  erase(device: string): void {
    this.volumes.delete(device);
    for (const group of this.groups.values()) group.devices.delete(device);
    this.snapshots = this.snapshots.filter(({ source }) => source !== device);
    for (const snapshot of this.snapshots) snapshot.links = snapshot.links.filter(({ target }) => target !== device);
  }

  /** A copy that later changes don't reach. */
  frozen(): SimArray {
    const { volumes, groups, views, hosts, portGroups, snapshots } = this;
    const state = structuredClone({ volumes, groups, views, hosts, portGroups, snapshots });
    return Object.assign(new SimArray(this.api, this.serial), state);
  }

  volume(device: string): SimDevice {
    const volume = this.volumes.get(device);
    if (volume) return volume;
    throw new Refusal(this.api < 92 ? `Volume ${device} cannot be found` : `Could not find volume ${device}`, 404);
  }

  group(name: string): SimGroup {
    return found(this.groups.get(name), `storage group ${name}`);
  }

  host(name: string): string[] {
    return found(this.hosts.get(name), `host ${name}`);
  }

  portGroup(name: string): SimPort[] {
    return found(this.portGroups.get(name), `port group ${name}`);
  }

  childrenOf(name: string): SimGroup[] {
    return [...this.groups.values()].filter(({ parent }) => parent === name);
  }

  /** A parent's devices are its children's. */
  devicesIn(name: string): string[] {
    return [...new Set([this.group(name), ...this.childrenOf(name)].flatMap(({ devices }) => [...devices]))];
  }

  wwn(device: string): string {
    return `60000970${this.serial}${Buffer.from(`S${device}`).toString('hex').toUpperCase()}`;
  }

  groupsOf(device: string): SimGroup[] {
    return [...this.groups.values()].filter(({ devices }) => devices.has(device));
  }

  viewsOf({ name, parent }: SimGroup): SimView[] {
    return [...this.views.values()].filter(({ group }) => group === name || group === parent);
  }

  isMasked(device: string): boolean {
    return this.groupsOf(device).some((group) => this.viewsOf(group).length > 0);
  }

  snapshotsOf(device: string): SimSnapshot[] {
    return this.snapshots.filter(({ source }) => source === device);
  }

  /** The snapshot that this device is a target of. */
  originOf(device: string): SimSnapshot | undefined {
    return this.snapshots.find(({ source, links }) => source !== device && links.some((l) => l.target === device));
  }

  generationOf(snapshot: SimSnapshot): number {
    return this.snapshotsOf(snapshot.source)
      .filter(({ name }) => name === snapshot.name)
      .indexOf(snapshot);
  }

  allocation({ allocatedPercent, freeStartedAt, freeMs }: SimDevice): number {
    if (freeStartedAt === undefined) return allocatedPercent;
    return Math.ceil(allocatedPercent * (1 - fractionElapsed(freeStartedAt, freeStartedAt + freeMs)));
  }

  unlink(snapshot: SimSnapshot, target: string, symforce: boolean): void {
    const link = snapshot.links.find((candidate) => candidate.target === target);
    if (!link || target === snapshot.source) throw new Refusal('No link target was found', 404);
    if (!link.copy && this.snapshotsOf(target).length > 0) throw new Refusal('The target has dependent snapshots');
    if (Date.now() < link.readyAt || link.state) {
      if (!symforce || !this.allowsSymforce) throw new Refusal('The link is not in a state that allows an unlink');
      this.volume(target).damaged = true;
    }
    snapshot.links = snapshot.links.filter((other) => other !== link);
    if (snapshot.expired && snapshot.links.length === 0) this.#drop(snapshot);
  }

  endRestore(snapshot: SimSnapshot): void {
    const restore = snapshot.links.find(({ target }) => target === snapshot.source);
    if (!restore || Date.now() < restore.readyAt) throw new Refusal('The snapshot has no finished restore session');
    snapshot.links = snapshot.links.filter((other) => other !== restore);
  }

  terminate(snapshot: SimSnapshot): void {
    if (snapshot.links.length > 0) throw new Refusal('The snapshot has links');
    if (snapshot.secured && !snapshot.expired) throw new Refusal('The snapshot is secure');
    this.#drop(snapshot);
  }

  leaveGroup(group: SimGroup, devices: string[]): void {
    for (const device of devices) group.devices.delete(device);
  }

  free(device: string): void {
    this.#requireNoSession(device);
    this.volume(device).freeStartedAt ??= Date.now();
  }

  delete(device: string): void {
    const volume = this.volume(device);
    if (this.groupsOf(device).length > 0) throw new Refusal(`Device ${device} is a member of a storage group`);
    this.#requireNoSession(device);
    if (this.api <= 90 && this.allocation(volume) > 0) throw new Refusal('A free of all allocations is required');
    this.volumes.delete(device);
  }

  #lunsOf(view: SimView): Map<string, number> {
    // Two views of one host on the same ports share its numbers.
    const reserved = [...this.views.values()]
      .filter((other) => other !== view && other.host === view.host && other.portGroup === view.portGroup)
      .flatMap(({ luns }) => [...(luns?.values() ?? [])]);
    view.luns = assignLuns(this.devicesIn(view.group), view.luns ?? new Map(), reserved);
    return view.luns;
  }

  #requireNoSession(device: string): void {
    if (this.volume(device).rdfGroup !== undefined) throw new Refusal('invalid RDF/Metro session');
    if (this.originOf(device) || this.snapshotsOf(device).length > 0) {
      throw new Refusal('cannot use the device for the function because it is a Copy Session device');
    }
  }

  #drop(snapshot: SimSnapshot): void {
    this.snapshots = this.snapshots.filter((other) => other !== snapshot);
  }
}

/** How much of the time from `start` to `end` has passed, from 0 to 1. */
export function fractionElapsed(start: number, end: number): number {
  return Date.now() >= end ? 1 : (Date.now() - start) / (end - start);
}
