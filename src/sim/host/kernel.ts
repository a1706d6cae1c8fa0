// A model of a compute host's SCSI, device-mapper and multipathd, and of the LUNs that its targets export.
// Like the real kernel it reuses names, lowest first, and lets a disk be deleted whoever has it open.
import { EventEmitter, once } from 'node:events';
import type { Address, IscsiTarget } from '../../contract/volume.ts';
import { MD_UUID } from '../../host/machine/machine.ts';
import { isIscsi } from '../../host/transports/iscsi.ts';
import { addressKey, targetKey } from '../../host/transports/registry.ts';

export type Port = (IscsiTarget & { transport: 'iscsi' }) | { transport: 'fc'; wwpn: string };

export interface SimLun {
  wwid: string;
  data: string;
  /** `by-wwn` and `by-t10` get a map that is named by another attribute than the WWID. */
  policy: 'multipath' | 'alias' | 'blacklisted' | 'by-wwn' | 'by-t10';
  /** The ALUA state of all its ports, unless that is active. */
  access?: 'standby' | 'unavailable';
  /** Another host has reserved it, so writes and cache flushes fail. */
  reserved?: boolean;
  /** The last port number that it gave out. Absent if it has none. */
  ports?: number;
}

export interface SimExport {
  address: Address;
  volume: SimLun;
  port?: number;
}

/** What multipath calls a volume's map under this policy. */
export function mapIdOf(wwid: string, policy: string | undefined): string {
  if (policy === 'by-wwn') return `0x${wwid.slice(1, 17)}`;
  return policy === 'by-t10' ? `1LIO-ORG_by-t10:${wwid.slice(8)}` : wwid;
}

interface Device {
  name: string;
  devno: string;
  /** Written, and not yet flushed. */
  dirty?: string;
}

export interface SimDisk extends Device {
  /** As cached when it was scanned. */
  wwid: string;
  /** The number of its target port, as cached likewise. */
  port?: number;
  /** The kernel did not read its page 0x83. */
  nameless?: boolean;
  offline: boolean;
  /** Absent on a local disk. */
  address?: Address;
  session?: number;
}

export interface SimMapping extends Device {
  dmName: string;
  uuid: string;
  slaves: string[];
  errorTarget?: boolean;
  suspended?: boolean;
  deferred?: boolean;
}

interface SimTask {
  pid: number;
  command: string;
}

export interface SimUse extends SimTask {
  /** Kept as an object: a deleted disk's name may pass to another while it is still open. */
  device: SimDisk | SimMapping;
  readOnly?: boolean;
  /** A mount point, or `swap`. */
  mountPoint?: string;
}

/** a to z, then aa. */
function letters(n: number): string {
  return (n >= 26 ? letters(Math.floor(n / 26) - 1) : '') + String.fromCharCode(97 + (n % 26));
}

export class SimKernel {
  /** By WWID; or, for one that has been given another's WWID, by a name of its own. */
  readonly volumes = new Map<string, SimLun>();
  readonly exports = new Map<string, SimExport>();
  readonly cutPortals = new Set<string>();
  /** Those of the cut portals that the kernel has yet to give up on. Commands to them wait. */
  readonly silentPortals = new Set<string>();
  readonly sessions = new Map<number, IscsiTarget>();
  readonly nodeRecords = new Map<string, IscsiTarget & { scan: 'manual' | 'auto' }>();
  readonly disks = new Map<string, SimDisk>();
  /** Of disks. A map's partitions are mappings. */
  readonly partitions = new Map<string, SimDisk & { disk: SimDisk }>();
  readonly mappings = new Map<string, SimMapping>();
  readonly uses = new Set<SimUse>();
  /** Tasks in uninterruptible sleep. */
  readonly stuck = new Set<SimTask>();
  /** Deleted paths that multipathd still lists, since it hears of a removal `ueventMs` late. */
  readonly stalePaths = new Set<SimDisk>();
  ueventMs = 0;
  /** Other files of the host, such as libvirt's. */
  readonly files = new Map<string, string>();
  /** The names of every disk, mapping and session removed so far, in order. */
  readonly removals: string[] = [];
  multipathd: 'running' | 'frozen' | 'stopped' | 'absent' = 'running';
  readonly #events = new EventEmitter().setMaxListeners(0);
  #lastSession = 0;
  #lastPid = 4000;

  createVolume(wwid: string, policy: SimLun['policy'] = 'multipath'): void {
    this.volumes.set(wwid, { wwid, data: '', policy, ports: 0 });
  }

  export(wwid: string, addresses: Address[]): void {
    const volume = this.volumes.get(wwid);
    if (!volume) throw new Error(`no volume ${wwid}`);
    for (const address of addresses) {
      const port = volume.ports === undefined ? undefined : ++volume.ports;
      this.exports.set(addressKey(address), { address, volume, port });
    }
    this.changed();
  }

  /** From everywhere, unless `addresses` says where. */
  unexport(wwid: string, addresses?: Address[]): void {
    for (const key of addresses?.map(addressKey) ?? this.exports.keys()) {
      const { volume } = this.exports.get(key) ?? {};
      if (volume?.wwid === wwid || volume === this.volumes.get(wwid)) this.exports.delete(key);
    }
  }

  login({ portal, iqn }: IscsiTarget, scan: 'manual' | 'auto' = 'manual'): void {
    this.sessions.set(++this.#lastSession, { portal, iqn });
    this.nodeRecords.set(targetKey({ portal, iqn }), { portal, iqn, scan });
    if (scan === 'auto') this.rescan([{ transport: 'iscsi', portal, iqn }]);
  }

  logout(session: number): void {
    for (const disk of this.disks.values()) if (disk.session === session) this.deleteDisk(disk);
    this.sessions.delete(session);
    this.removals.push(`session${session}`);
  }

  /** Exports a new volume, logs in where there is no session, and scans it in. Gives the device to open. */
  attach(wwid: string, addresses: Address[], policy?: SimLun['policy']): string {
    if (!this.volumes.has(wwid)) this.createVolume(wwid, policy);
    this.export(wwid, addresses);
    for (const address of addresses) {
      if (isIscsi(address) && this.#sessionsTo(address).length === 0) this.login(address);
    }
    this.scan(addresses);
    return (this.mapOf(wwid) ?? this.disksOf(wwid)[0])?.name ?? '';
  }

  scan(addresses: Address[]): void {
    const present = new Set(
      [...this.disks.values()].map(({ address, session }) => address && `${session} ${addressKey(address)}`),
    );
    for (const address of addresses) {
      const volume = this.isCut(address) ? undefined : this.exports.get(addressKey(address))?.volume;
      for (const session of isIscsi(address) ? this.#sessionsTo(address) : [undefined]) {
        if (volume && !present.has(`${session} ${addressKey(address)}`)) this.addDisk(volume.wwid, address, session);
      }
    }
  }

  /** Scans every LUN of these ports, or of all. */
  rescan(ports?: Port[]): void {
    const keys = ports?.map((port) => addressKey({ ...port, lun: 0 }));
    const addresses = [...this.exports.values()].map(({ address }) => address);
    this.scan(addresses.filter((address) => keys?.includes(addressKey({ ...address, lun: 0 })) ?? true));
  }

  addDisk(wwid: string, address?: Address, session?: number): SimDisk {
    const index = this.#lowestFree((n) => `sd${letters(n)}`);
    const port = address && this.exports.get(addressKey(address))?.port;
    const disk = {
      name: `sd${letters(index)}`,
      devno: `8:${index * 16}`,
      wwid,
      port,
      offline: false,
      address,
      session,
    };
    this.disks.set(disk.name, disk);
    if (address) this.addToMap(disk);
    return disk;
  }

  /** What multipathd does when it hears of a path: it maps all that it knows of that volume. */
  addToMap({ name, wwid }: SimDisk): void {
    const policy = this.volumes.get(wwid)?.policy;
    if (this.multipathd !== 'running' || policy === 'blacklisted') return;
    const id = mapIdOf(wwid, policy);
    const alias = policy === 'alias' ? `mpath${letters([...this.volumes.keys()].indexOf(wwid))}` : id;
    const map = this.mapOf(wwid) ?? this.addMapping(alias, `mpath-${id}`, []);
    // Under its own name it would be reloaded; under another, creating it fails on the uuid.
    if (map.dmName !== alias || map.slaves.includes(name)) return;
    map.errorTarget = false;
    map.slaves = this.disksOf(wwid).map((disk) => disk.name);
    this.changed();
  }

  addMapping(dmName: string, uuid: string, slaves: string[]): SimMapping {
    const { prefix, major } = uuid.startsWith(MD_UUID) ? { prefix: 'md', major: 9 } : { prefix: 'dm-', major: 254 };
    const minor = this.#lowestFree((n) => `${prefix}${n}`);
    const mapping = { name: `${prefix}${minor}`, devno: `${major}:${minor}`, dmName, uuid, slaves };
    this.mappings.set(mapping.name, mapping);
    return mapping;
  }

  deleteDisk(disk: SimDisk): void {
    this.disks.delete(disk.name);
    disk.offline = true;
    this.removals.push(disk.name);
    this.partitions.delete(`${disk.name}1`);
    if (this.ueventMs > 0) {
      this.stalePaths.add(disk);
      setTimeout(() => this.stalePaths.delete(disk), this.ueventMs).unref();
    }
    for (const holder of this.holdersOf(disk.name)) {
      holder.slaves = holder.slaves.filter((slave) => slave !== disk.name);
      if (holder.slaves.length === 0 && holder.uuid.startsWith('mpath-') && this.multipathd === 'running')
        this.removeMapping(holder);
    }
  }

  /** Refuses while it is open. */
  removeMapping(mapping: SimMapping): boolean {
    if (this.openCount(mapping) > 0) return false;
    this.mappings.delete(mapping.name);
    this.removals.push(mapping.name);
    for (const slave of mapping.slaves) this.#closed(this.mappings.get(slave));
    return true;
  }

  open(name: string, who: Partial<Omit<SimUse, 'device'>> = {}): SimUse {
    const device = this.device(name);
    if (!device) throw new Error(`no device ${name}`);
    const use = { pid: ++this.#lastPid, command: 'qemu-system-x86', ...who, device };
    this.uses.add(use);
    return use;
  }

  /** The last close flushes, and so waits for as long as the map queues. */
  async close(use: SimUse): Promise<void> {
    if (this.openCount(use.device) === 1 && use.device.dirty !== undefined) await this.flush(use.device);
    this.uses.delete(use);
    this.#closed(use.device);
  }

  /** The volume that I/O to this device reaches, or undefined for EIO. Waits while a map queues or is suspended. */
  async reach(device: SimDisk | SimMapping): Promise<SimLun | undefined> {
    if (!('uuid' in device)) return this.#serving(device);
    for (; ; await once(this.#events, 'change')) {
      if (device.errorTarget) return undefined;
      if (device.suspended) continue;
      const slaves = device.slaves.flatMap((name) => this.device(name) ?? []);
      if (!device.uuid.startsWith('mpath-')) return slaves[0] && this.reach(slaves[0]);
      const [volume] = slaves.flatMap((slave) => ('uuid' in slave ? [] : (this.#serving(slave) ?? [])));
      if (volume) return volume;
    }
  }

  async flush(device: SimDisk | SimMapping): Promise<boolean> {
    const volume = await this.reach(device);
    const written = volume !== undefined && !volume.reserved;
    if (written && device.dirty !== undefined) volume.data = device.dirty;
    device.dirty = undefined;
    return written;
  }

  #serving(disk: SimDisk): SimLun | undefined {
    const volume = this.behind(disk);
    return volume?.access ? undefined : volume;
  }

  /** Whatever the target has at the disk's LUN number now. */
  behind({ offline, address }: SimDisk): SimLun | undefined {
    return offline || !address || this.isCut(address) ? undefined : this.exports.get(addressKey(address))?.volume;
  }

  /** The task is in D state until `io` ends. */
  async sleepIn<T>({ pid, command }: SimTask, io: Promise<T>): Promise<T> {
    const task = { pid, command };
    this.stuck.add(task);
    return io.finally(() => this.stuck.delete(task));
  }

  /** Waits until the kernel has given up on the disk's portal, or heard from it. */
  async timeOut({ address }: SimDisk): Promise<void> {
    while (isIscsi(address) && this.silentPortals.has(address.portal)) await once(this.#events, 'change');
  }

  /** Wakes queued I/O. */
  changed(): void {
    this.#events.emit('change');
  }

  isCut(address: Address | undefined): boolean {
    return isIscsi(address) && this.cutPortals.has(address.portal);
  }

  device(name: string): SimDisk | SimMapping | undefined {
    return this.disks.get(name) ?? this.mappings.get(name) ?? this.partitions.get(name);
  }

  mapOf(wwid: string): SimMapping | undefined {
    const uuid = `mpath-${mapIdOf(wwid, this.volumes.get(wwid)?.policy)}`;
    for (const mapping of this.mappings.values()) if (mapping.uuid === uuid) return mapping;
    return undefined;
  }

  disksOf(wwid: string): SimDisk[] {
    return [...this.disks.values()].filter((disk) => disk.wwid === wwid);
  }

  holdersOf(name: string): SimMapping[] {
    return [...this.mappings.values()].filter(({ slaves }) => slaves.includes(name));
  }

  openCount(device: SimDisk | SimMapping): number {
    return this.holdersOf(device.name).length + [...this.uses].filter((use) => use.device === device).length;
  }

  #closed(device: SimDisk | SimMapping | undefined): void {
    if (!device || !('uuid' in device) || this.openCount(device) > 0) return;
    // A layer that goes may be the last opener of the map beneath it.
    if (device.dirty !== undefined) void this.flush(device);
    if (device.deferred) this.removeMapping(device);
  }

  #sessionsTo(target: IscsiTarget): number[] {
    return [...this.sessions].filter(([, session]) => targetKey(session) === targetKey(target)).map(([id]) => id);
  }

  #lowestFree(nameOf: (index: number) => string): number {
    const open = new Set([...this.uses].map(({ device }) => device.name));
    let index = 0;
    while (this.device(nameOf(index)) || open.has(nameOf(index))) index++;
    return index;
  }
}
