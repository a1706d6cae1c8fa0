// A simulated VMAX or PowerMax: its volumes, groups and SnapVX sessions, and the rules for changing them.

/** The array's answer to what it won't do. */
export class Refusal extends Error {
  readonly status: number;
  constructor(message: string, status = 500) {
    super(message);
    this.status = status;
  }
}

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
  policies: string[];
}

export interface SimView {
  name: string;
  group: string;
  host: string;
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

export const GENERATIONS = {
  84: { version: 'V8.4.0.6', model: 'VMAX250F', ucode: '5977.1125.1125' },
  90: { version: 'V9.0.0.6', model: 'PowerMax_2000', ucode: '5978.221.221' },
  91: { version: 'V9.1.0.5', model: 'PowerMax_2000', ucode: '5978.444.444' },
  92: { version: 'V9.2.0.0', model: 'PowerMax_2000', ucode: '5978.711.711' },
  100: { version: 'V10.0.0.0', model: 'PowerMax_2500', ucode: '6079.125.0' },
  103: { version: 'V10.3.0.0', model: 'PowerMax_8500', ucode: '6079.275.0' },
};
export type Api = keyof typeof GENERATIONS;

export const DEFAULT_GROUP = 'OS-SRP_1-Diamond-NONE-SG';

export class SimArray {
  readonly serial: string;
  readonly api: Api;
  volumes = new Map<string, SimDevice>();
  groups = new Map<string, SimGroup>();
  views = new Map<string, SimView>();
  /** Newest first, so that a snapshot's generation is its index among those of the same name. */
  snapshots: SimSnapshot[] = [];
  allowsSymforce = true;
  #lastDevice = 0x129;
  #lastSnapId = 118_749_976_832;

  constructor(api: Api = 92, serial = '000197800123') {
    this.api = api;
    this.serial = serial;
  }

  /** Gives the device id. An id that is in use passes to the new volume, as if the old one had been deleted. */
  addVolume({ volumeId, groups = [DEFAULT_GROUP], ...given }: VolumeOptions = {}): string {
    const device = given.device ?? (++this.#lastDevice).toString(16).toUpperCase().padStart(5, '0');
    if (this.volumes.has(device)) this.erase(device);
    const identifier = volumeId && `OS-${volumeId}`;
    this.volumes.set(device, { identifier, gigabytes: 10, allocatedPercent: 40, freeMs: 0, ...given, device });
    for (const name of groups) this.addGroup(name).devices.add(device);
    return device;
  }

  addGroup(name: string): SimGroup {
    const group = this.groups.get(name) ?? { name, devices: new Set(), policies: [] };
    this.groups.set(name, group);
    return group;
  }

  addSnapshot(source: string, given: Partial<SimSnapshot> = {}): SimSnapshot {
    const name = `temp-${source}-snapshot_for_clone`;
    const snapshot = { source, name, snapId: ++this.#lastSnapId, links: [], ...given };
    this.snapshots.unshift(snapshot);
    return snapshot;
  }

  link(snapshot: SimSnapshot, target: string, { copy = false, readyInMs = 0 }: LinkOptions = {}): SimLink {
    const link = { target, copy, startedAt: Date.now(), readyAt: Date.now() + readyInMs };
    snapshot.links.push(link);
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
    const view = { name: `OS-${host}-I-PG1-MV`, group: `OS-${host}-I-PG1-SG`, host: `OS-${host}-I-IG` };
    const child = this.addGroup(`OS-${host}-SRP_1-DiamondNONE-PG1`);
    child.parent = this.addGroup(view.group).name;
    this.views.set(view.name, view);
    this.groups.get(DEFAULT_GROUP)?.devices.delete(device);
    child.devices.add(device);
    return view.name;
  }

  unmask(device: string): void {
    for (const group of this.groupsOf(device)) if (this.viewsOf(group).length > 0) group.devices.delete(device);
    this.addGroup(DEFAULT_GROUP).devices.add(device);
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
    const { volumes, groups, views, snapshots } = this;
    return Object.assign(new SimArray(this.api, this.serial), structuredClone({ volumes, groups, views, snapshots }));
  }

  volume(device: string): SimDevice {
    const volume = this.volumes.get(device);
    if (volume) return volume;
    throw new Refusal(this.api < 92 ? `Volume ${device} cannot be found` : `Could not find volume ${device}`, 404);
  }

  group(name: string): SimGroup {
    const group = this.groups.get(name);
    if (group) return group;
    throw new Refusal(`Could not find storage group ${name}`, 404);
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

  /** All of the devices leave, or none does. */
  leaveGroup(name: string, devices: string[]): void {
    const group = this.group(name);
    const nonMember = devices.find((device) => !group.devices.has(device));
    if (nonMember) throw new Refusal(`Device ${nonMember} is not a member of ${name}`);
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
