// The host's block devices and sessions, read from sysfs: no device I/O, and no file twice.
import { canonicalPortal } from '../portal.ts';
import type { BlockDevice, DiskRef, Files, MappingRef } from './machine.ts';
import type { Address, IscsiTarget } from './volume.ts';
import { wwidsOf } from './vpd.ts';

export interface Disk extends DiskRef {
  /** Its identity when the kernel last looked, which the target may since have changed. */
  wwids: string[];
  state: string;
  /** Undefined for a disk that is on neither iSCSI nor Fibre Channel. */
  address?: Address;
  partitions: BlockDevice[];
  /** Of the disk and of its partitions. */
  holders: string[];
}

/** A device that is built on others. One that is not device-mapper's, such as md RAID, has an empty uuid. */
export interface Mapping extends MappingRef {
  suspended: boolean;
  slaves: string[];
  holders: string[];
}

export interface Session extends IscsiTarget {
  id: string;
  state: string;
}

/** RAID controller, enclosure, well-known LUN and no device: a target shows these whether or not it has volumes. */
const PSEUDO_LUN_TYPES = new Set(['12', '13', '30', '31']);

function memoised<Key, Value>(compute: (key: Key) => Value): (key: Key) => Value {
  const known = new Map<Key, Value>();
  return (key) => {
    if (!known.has(key)) known.set(key, compute(key));
    return known.get(key) as Value;
  };
}

function indexBy<T>(items: T[], keysOf: (item: T) => string[]): Map<string, T[]> {
  const index = new Map<string, T[]>();
  for (const item of items) for (const key of keysOf(item)) index.set(key, [...(index.get(key) ?? []), item]);
  return index;
}

export function addressKey(address: Address): string {
  return `${address.transport === 'iscsi' ? targetKey(address) : address.wwpn} ${address.lun}`;
}

export function targetKey({ portal, iqn }: IscsiTarget): string {
  return `${portal} ${iqn.toLowerCase()}`;
}

/** Reads on demand and remembers, so make a new one whenever the host may have changed. */
export class Sysfs {
  readonly files: Files;

  constructor(files: Files) {
    this.files = files;
  }

  #text(path: string): string | undefined {
    return this.files.read(path)?.trim();
  }

  readonly #blockDevices = memoised<void, string[]>(() => this.files.list('/sys/block'));
  readonly #page83 = memoised((name: string) => this.files.read(`/sys/block/${name}/device/vpd_pg83`) ?? '');
  readonly #place = memoised((name: string) => this.files.link(`/sys/block/${name}`));
  readonly #uuid = memoised((name: string) => this.#text(`/sys/block/${name}/dm/uuid`) ?? '');
  readonly #byWwid = memoised<void, Map<string, string[]>>(() =>
    indexBy(this.diskNames(), (name) => wwidsOf(this.#page83(name))),
  );
  readonly #byUuid = memoised<void, Map<string, string[]>>(() =>
    indexBy(
      this.#blockDevices().filter((name) => name.startsWith('dm-')),
      (name) => [this.#uuid(name)],
    ),
  );
  readonly #byAddress = memoised<void, Map<string, string[]>>(() =>
    indexBy(this.diskNames(), (name) =>
      [this.#address(name)].flatMap((address) => (address ? addressKey(address) : [])),
    ),
  );

  readonly #address = memoised((name: string): Address | undefined => {
    const place = this.#place(name) ?? '';
    const [, session, port, lun] =
      /\/(?:session(\d+)|(rport-[\d:-]+))\/target[\d:]+\/\d+:\d+:\d+:(\d+)\//.exec(place) ?? [];
    const target = session && this.#session(session);
    if (target) return { transport: 'iscsi', portal: target.portal, iqn: target.iqn, lun: Number(lun) };
    return port ? { transport: 'fc', wwpn: this.#wwpn(port), lun: Number(lun) } : undefined;
  });

  readonly #wwpn = memoised((port: string) =>
    (this.#text(`/sys/class/fc_remote_ports/${port}/port_name`) ?? '').slice(2).padStart(16, '0'),
  );

  readonly #session = memoised((id: string): Session => {
    const connection = `/sys/class/iscsi_connection/connection${id}:0`;
    const host = this.#text(`${connection}/persistent_address`) ?? '';
    const portal = `${host.includes(':') ? `[${host}]` : host}:${this.#text(`${connection}/persistent_port`)}`;
    return {
      id,
      portal: canonicalPortal(portal) ?? portal,
      iqn: this.#text(`/sys/class/iscsi_session/session${id}/targetname`) ?? '',
      state: this.#text(`/sys/class/iscsi_session/session${id}/state`) ?? '',
    };
  });

  readonly disk = memoised((name: string): Disk | undefined => {
    const dir = `/sys/block/${name}`;
    const devno = this.#text(`${dir}/dev`);
    if (!devno || !this.#place(name)) return undefined;
    const partitions = this.files
      .list(dir)
      .filter((entry) => entry.startsWith(name))
      .map((entry) => ({ name: entry, devno: this.#text(`${dir}/${entry}/dev`) ?? '' }));
    const page83 = this.#page83(name);
    return {
      name,
      devno,
      page83,
      wwids: wwidsOf(page83),
      state: this.#text(`${dir}/device/state`) ?? 'deleted',
      address: this.#address(name),
      partitions,
      holders: [dir, ...partitions.map((part) => `${dir}/${part.name}`)].flatMap((at) =>
        this.files.list(`${at}/holders`),
      ),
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
      holders: this.files.list(`${dir}/holders`),
    };
  });

  diskNames(): string[] {
    return this.#blockDevices().filter((name) => name.startsWith('sd'));
  }

  disksOf(wwid: string): Disk[] {
    return (this.#byWwid().get(wwid) ?? []).flatMap((name) => this.disk(name) ?? []);
  }

  disksAt(address: Address): Disk[] {
    return (this.#byAddress().get(addressKey(address)) ?? []).flatMap((name) => this.disk(name) ?? []);
  }

  /** Found by uuid, so that an alias or a map with no paths is no obstacle. */
  mapOf(wwid: string): Mapping | undefined {
    const [name] = this.#byUuid().get(`mpath-${wwid}`) ?? [];
    return name === undefined ? undefined : this.mapping(name);
  }

  /** Every WWID that has a multipath map or a disk, each volume once. */
  wwids(): string[] {
    const mapped = new Set([...this.#byUuid().keys()].flatMap((uuid) => /^mpath-(.+)/.exec(uuid)?.[1] ?? []));
    const ofDisks = this.diskNames().flatMap((name) => {
      const wwids = wwidsOf(this.#page83(name));
      return wwids.find((wwid) => mapped.has(wwid)) ?? wwids[0] ?? [];
    });
    return [...new Set([...mapped, ...ofDisks])];
  }

  readonly sessions = memoised<void, Session[]>(() =>
    this.files.list('/sys/class/iscsi_session').map((name) => this.#session(name.slice('session'.length))),
  );

  /** `probing` is a session whose only LUNs have no disk yet. */
  readonly occupancy = memoised((sessionId: string): 'empty' | 'probing' | 'used' => {
    const dir = `/sys/class/iscsi_session/session${sessionId}/device`;
    const entries = this.files.list(dir);
    // A session always has entries, so a listing without any tells nothing.
    let found: 'empty' | 'probing' = entries.length > 0 ? 'empty' : 'probing';
    for (const target of entries.filter((entry) => entry.startsWith('target'))) {
      for (const lun of this.files.list(`${dir}/${target}`).filter((entry) => /^[\d:]+$/.test(entry))) {
        if (this.files.list(`${dir}/${target}/${lun}/block`).length > 0) return 'used';
        if (!PSEUDO_LUN_TYPES.has(this.#text(`${dir}/${target}/${lun}/type`) ?? '')) found = 'probing';
      }
    }
    return found;
  });
}
