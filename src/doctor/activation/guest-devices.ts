// The names that a guest's volume could get on this host, for trying against LVM's filter and mdadm's DEVICE line.
import type { Host } from '../../host/host.ts';
import { askMultipathd } from '../../host/topology/multipathd.ts';
import { generalSetting } from '../multipath-config.ts';

/** Every name of one block device. The first is the one to show. */
export type DeviceNames = [string, ...string[]];

const WWID = '360000970000197800000533030303030';
const LETTERS = [...'abcdefghijklmnopqrstuvwxyz'];
/** A pattern meant for `sda` often matches `sdaa` too, which a host reaches with its 27th path. */
const SUFFIXES = [...LETTERS, ...LETTERS.flatMap((first) => LETTERS.map((second) => first + second))];
const BY_ID = [`/dev/disk/by-id/scsi-${WWID}`, `/dev/disk/by-id/wwn-0x${WWID.slice(1)}`];
const BY_PATH = [
  '/dev/disk/by-path/ip-192.0.2.1:3260-iscsi-iqn.1992-04.com.emc:600009700bca-lun-1',
  '/dev/disk/by-path/pci-0000:ff:00.0-fc-0x5000097300000001-lun-1',
];

/** Names that are taken now are left out, since they may be those of the host's own disks. */
export async function futureGuestDevices({ machine }: Host): Promise<DeviceNames[]> {
  const [files, config] = await Promise.all([machine.files(), askMultipathd(machine, 'show config')]);
  const friendlyNames = config.kind === 'ok' && generalSetting(config.text, 'user_friendly_names') === 'yes';
  const taken = new Set([...files.list('/sys/block'), ...files.list('/dev/mapper')]);
  const free = (names: string[]): string[] => names.filter((name) => !taken.has(name));
  const aliases = friendlyNames ? free(SUFFIXES.map((suffix) => `mpath${suffix}`)) : [WWID];
  const paths = free(SUFFIXES.map((suffix) => `sd${suffix}`));
  return [...aliases.map(mapNames), ...paths.flatMap(pathNames)];
}

function mapNames(alias: string): DeviceNames {
  const links = [`/dev/disk/by-id/dm-name-${alias}`, `/dev/disk/by-id/dm-uuid-mpath-${WWID}`, ...BY_ID];
  return [`/dev/mapper/${alias}`, '/dev/dm-999', ...links];
}

/** The disk and its first partitions, over each transport. */
function pathNames(disk: string): DeviceNames[] {
  return BY_PATH.flatMap((byPath): DeviceNames[] => {
    const links = [...BY_ID, byPath];
    const partition = (n: number): DeviceNames => [`/dev/${disk}${n}`, ...links.map((link) => `${link}-part${n}`)];
    return [[`/dev/${disk}`, ...links], ...[1, 2, 3].map(partition)];
  });
}
