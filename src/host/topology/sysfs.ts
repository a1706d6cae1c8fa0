// The host's block devices and sessions, read from sysfs: no device I/O, and no file twice.
import { BINARY_WWID } from '../../contract/names.ts';
import type { Address } from '../../contract/volume.ts';
import { indexBy, memoised } from '../lookup.ts';
import { type BlockDevice, type DiskRef, type Files, type MappingRef, MD_UUID } from '../machine/machine.ts';
import { addressKey, TRANSPORTS, transportOf } from '../transports/registry.ts';
import type { HostSession, Transport } from '../transports/transport.ts';
import { wwidsOf } from '../transports/vpd.ts';

export interface Disk extends DiskRef {
  /** Its identity when the kernel last looked, which the target may since have changed. */
  wwids: string[];
  /** The kernel has no WWID for it. Its `wwids`, if any, come from its map or from an INQUIRY. */
  nameless: boolean;
  state: string;
  /** Undefined for a local disk: one that is on none of the transports. */
  address?: Address;
  partitions: BlockDevice[];
  /** Of the disk and of its partitions. */
  holders: string[];
}

/** A device that is built on others. One that is neither device-mapper's nor md's has an empty uuid. */
export interface Mapping extends MappingRef {
  suspended: boolean;
  slaves: string[];
  /** Only an md array has any. Those of a map are mappings. */
  partitions: BlockDevice[];
  holders: string[];
}

const MPATH = 'mpath-';
const QUARANTINE = 'unmoor-quarantine-';

export function quarantineName(wwid: string): string {
  return `${QUARANTINE}${wwid}`;
}

export function isMultipath({ uuid }: Pick<Mapping, 'uuid'>): boolean {
  return uuid.startsWith(MPATH);
}

/** Local disks have none. */
export function addressesOf(disks: Disk[]): Address[] {
  return disks.map(({ address }) => address).filter((address) => address !== undefined);
}

/** Reads on demand and remembers, so make a new one whenever the host may have changed. */
export class Sysfs {
  readonly files: Files;
  readonly #livePages: ReadonlyMap<string, string>;

  /** `livePages` has what the targets of nameless disks have answered. */
  constructor(files: Files, livePages: ReadonlyMap<string, string> = new Map()) {
    this.files = files;
    this.#livePages = livePages;
  }

  #text(path: string): string | undefined {
    return this.files.read(path)?.trim();
  }

  readonly #blockDevices = memoised<void, string[]>(() => this.files.list('/sys/block'));
  readonly #page83 = memoised((name: string) => this.files.read(`/sys/block/${name}/device/vpd_pg83`) ?? '');
  readonly #place = memoised((name: string) => this.files.link(`/sys/block/${name}`));
  readonly #uuid = memoised((name: string) =>
    name.startsWith('md')
      ? `${MD_UUID}${this.#text(`/sys/block/${name}/md/uuid`) ?? ''}`
      : (this.#text(`/sys/block/${name}/dm/uuid`) ?? ''),
  );
  readonly #byWwid = memoised<void, Map<string, string[]>>(() =>
    indexBy(this.diskNames(), (name) => this.#diskWwids(name)),
  );
  readonly #maps = memoised<void, string[]>(() =>
    this.#blockDevices().filter((name) => name.startsWith('dm-') && this.#uuid(name).startsWith(MPATH)),
  );
  readonly #byUuid = memoised<void, Map<string, string[]>>(() => indexBy(this.#maps(), (name) => [this.#uuid(name)]));
  readonly #mapsByWwid = memoised<void, Map<string, string[]>>(() =>
    indexBy(this.#maps(), (name) => this.mapWwids(name)),
  );

  /** The names in the kernel's page, or else in the target's. */
  #pageWwids(name: string): string[] {
    const cached = wwidsOf(this.#page83(name));
    return cached.length > 0 ? cached : wwidsOf(this.#livePages.get(name) ?? '');
  }

  /** A nameless disk in a map counts as that map's volume, which it was when udev identified it. */
  #diskWwids(name: string): string[] {
    if (!this.#isNameless(name)) return this.#pageWwids(name);
    const map = this.files.list(`/sys/block/${name}/holders`).find(this.#isMap);
    return map ? this.mapWwids(map) : this.#pageWwids(name);
  }

  readonly #isMap = (name: string): boolean => this.#uuid(name).startsWith(MPATH);

  #isNameless(name: string): boolean {
    return wwidsOf(this.#page83(name)).length === 0;
  }

  /**
   * The names of the volume that a multipath map is for, best first. A map that is named by another attribute than
   * the WWID is for the volume that all its members are.
   */
  readonly mapWwids = memoised((name: string): string[] => {
    const id = this.#uuid(name).slice(MPATH.length);
    if (BINARY_WWID.test(id)) return [id];
    const { dmName = '', slaves = [] } = this.mapping(name) ?? {};
    if (dmName.startsWith(QUARANTINE)) return [dmName.slice(QUARANTINE.length)];
    const members = slaves.map((slave) => this.#pageWwids(slave)).filter((wwids) => wwids.length > 0);
    const common = (members[0] ?? []).filter((wwid) => members.every((wwids) => wwids.includes(wwid)));
    // udev's ID_WWN is the start of the NAA name, so it shows when the members have all become another volume.
    const ownName = id.replace(/^0x/, '3');
    const membersChanged = ownName !== id && !common.some((wwid) => wwid.startsWith(ownName));
    return membersChanged ? [ownName] : [...new Set([...common, ownName])];
  });

  readonly #byAddress = memoised<void, Map<string, string[]>>(() =>
    indexBy(this.diskNames(), (name) => {
      const address = this.#address(name);
      return address ? [addressKey(address)] : [];
    }),
  );

  readonly #view = memoised((transport: Transport) => transport.view(this.files));

  readonly #address = memoised((name: string): Address | undefined => {
    const place = this.#place(name) ?? '';
    for (const transport of TRANSPORTS) {
      const address = this.#view(transport).addressAt(place);
      if (address) return address;
    }
    return undefined;
  });

  /** Its partitions, and the holders of it and of them. */
  #above(name: string): Pick<Disk, 'partitions' | 'holders'> {
    const dir = `/sys/block/${name}`;
    const entries = name.startsWith('dm-') ? [] : this.files.list(dir);
    const partitions = entries
      .filter((entry) => entry.startsWith(name))
      .map((entry) => ({ name: entry, devno: this.#text(`${dir}/${entry}/dev`) ?? '' }));
    const dirs = [dir, ...partitions.map((partition) => `${dir}/${partition.name}`)];
    return { partitions, holders: dirs.flatMap((each) => this.files.list(`${each}/holders`)) };
  }

  readonly disk = memoised((name: string): Disk | undefined => {
    const dir = `/sys/block/${name}`;
    const devno = this.#text(`${dir}/dev`);
    const place = this.#place(name);
    if (!devno || !place) return undefined;
    return {
      name,
      devno,
      place,
      page83: this.#page83(name),
      wwids: this.#diskWwids(name),
      nameless: this.#isNameless(name),
      state: this.#text(`${dir}/device/state`) ?? 'deleted',
      address: this.#address(name),
      ...this.#above(name),
    };
  });

  readonly mapping = memoised((name: string): Mapping | undefined => {
    const dir = `/sys/block/${name}`;
    const devno = this.#text(`${dir}/dev`);
    if (!devno) return undefined;
    return {
      name,
      devno,
      uuid: this.#uuid(name),
      dmName: this.#text(`${dir}/dm/name`) ?? name,
      suspended: this.#text(`${dir}/dm/suspended`) === '1',
      slaves: this.files.list(`${dir}/slaves`),
      ...this.#above(name),
    };
  });

  diskNames(): string[] {
    return this.#blockDevices().filter((name) => TRANSPORTS.some((transport) => transport.isPathName(name)));
  }

  /** Leaves out any that have gone. */
  disks(names: string[]): Disk[] {
    return names.map(this.disk).filter((disk) => disk !== undefined);
  }

  disksOf(wwid: string): Disk[] {
    return this.disks(this.#byWwid().get(wwid) ?? []);
  }

  disksAt(address: Address): Disk[] {
    return this.disks(this.#byAddress().get(addressKey(address)) ?? []);
  }

  /** The SAN disks that neither the kernel nor a map has a name for. */
  unnamedDisks(): Disk[] {
    return this.disks(this.diskNames().filter((name) => this.#diskWwids(name).length === 0 && this.#address(name)));
  }

  /** Found by uuid if it can be, so that an alias or a map with no paths is no obstacle. */
  mapOf(wwid: string): Mapping | undefined {
    const [name] = this.#byUuid().get(`${MPATH}${wwid}`) ?? this.#mapsByWwid().get(wwid) ?? [];
    return name === undefined ? undefined : this.mapping(name);
  }

  /** A volume may have several names. This gives the one to go by, from any of them or from its map's. */
  canonicalWwid(wwid: string): string {
    const [disk] = this.#byWwid().get(wwid) ?? [];
    if (disk) return this.preferredWwid(this.#diskWwids(disk)) ?? wwid;
    const map = this.mapOf(wwid);
    return (map && this.mapWwids(map.name)[0]) ?? wwid;
  }

  /** Of a disk's names, the one to go by: the WWID in its map's uuid, or else the first. */
  preferredWwid(wwids: string[]): string | undefined {
    return wwids.find((wwid) => BINARY_WWID.test(wwid) && this.#byUuid().has(`${MPATH}${wwid}`)) ?? wwids[0];
  }

  /** Every WWID that has a multipath map or a disk, each volume once. */
  wwids(): string[] {
    const ofMaps = this.#maps().map((name) => this.mapWwids(name)[0]);
    const ofDisks = this.diskNames().map((name) => this.preferredWwid(this.#diskWwids(name)));
    return [...new Set([...ofMaps, ...ofDisks])].filter((wwid) => wwid !== undefined);
  }

  sessions(): HostSession[] {
    return TRANSPORTS.flatMap((transport) => this.#view(transport).sessions());
  }

  /** A request's address, spelled as this host's disks would have it. */
  resolve(address: Address): Promise<Address[]> {
    return this.#view(transportOf(address)).resolve(address);
  }
}
