// A host that activates what a guest keeps on its volumes holds them open, and can write to them under the guest.
import type { Host } from '../../host/host.ts';
import type { Files } from '../../host/machine/machine.ts';
import { FIRST_PROCESS, findProgram, seesHost } from '../../host/machine/roots.ts';
import { isMdArray } from '../../host/topology/footprint.ts';
import type { Mapping } from '../../host/topology/sysfs.ts';
import { type CheckResult, fail, ok, skipped, warn } from '../check.ts';
import { type Active, findActive, isLogicalVolume } from './active.ts';
import { type DeviceNames, futureGuestDevices } from './guest-devices.ts';
import { lvmExposure, readLvmConfig } from './lvm.ts';
import { mdadmExposure, readMdadmConf } from './mdadm.ts';

const UNSEEN = warn(
  "cannot tell, because the host's processes and files cannot be seen from here",
  "In a container, share the host's PID namespace.",
);

export async function lvm(host: Host, files: Files): Promise<CheckResult[]> {
  const active = findActive(host, files);
  const settings = seesHost(files) ? await lvmSettings(files, await futureGuestDevices(host), active) : UNSEEN;
  return [...evidence(active, isLogicalVolume), settings];
}

export async function raid(host: Host, files: Files): Promise<CheckResult[]> {
  const active = findActive(host, files);
  const settings = seesHost(files) ? mdadmSettings(files, await futureGuestDevices(host), active) : UNSEEN;
  return [...evidence(active, isMdArray), settings];
}

function evidence({ guests }: Active, isOfKind: (mapping: Mapping) => boolean): CheckResult[] {
  const found = guests.filter(({ mapping }) => isOfKind(mapping));
  if (found.length === 0) return [];
  const names = new Set(found.map(({ mapping }) => mapping.dmName));
  const wwids = new Set(found.map(({ wwid }) => wwid));
  const commands = new Set(found.flatMap(({ mapping }) => closingCommands(mapping, guests)));
  return [
    fail(
      `this host has activated ${[...names].join(', ')} from guests' volumes: ${[...wwids].join(', ')}`,
      `On the host, unmount whatever is mounted from them, then: ${[...commands].join('; ')}`,
    ),
  ];
}

/**
 * Closes what is built on the mapping, and then the mapping. It goes by uuid, because the guest chose the name, and a
 * volume group of the host's can have the same one.
 */
function closingCommands(mapping: Mapping, guests: Active['guests']): string[] {
  const holders = guests.filter((each) => mapping.holders.includes(each.mapping.name));
  const own = isMdArray(mapping) ? `mdadm --stop /dev/${mapping.name}` : `dmsetup remove -u ${shellWord(mapping.uuid)}`;
  return [...holders.flatMap((holder) => closingCommands(holder.mapping, guests)), own];
}

function shellWord(text: string): string {
  return /^[\w.+-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

/** The advice is a list and not a filter, since a filter that misses one of the host's own disks stops its boot. */
async function lvmSettings(files: Files, devices: DeviceNames[], { ownGroups }: Active): Promise<CheckResult> {
  const config = await readLvmConfig(files);
  if (config === undefined) return skipped('the host has no LVM');
  const exposure = lvmExposure(files, config, devices);
  if (exposure.kind === 'safe') return ok(exposure.reason);
  const setting = `activation { auto_activation_volume_list = ${JSON.stringify(ownGroups)} }`;
  return warn(
    `LVM would activate a guest's volume group, on a device such as ${exposure.example}`,
    `On the host, with all of its own volume groups in the list: echo ${shellWord(setting)} >> /etc/lvm/lvmlocal.conf`,
  );
}

function mdadmSettings(files: Files, devices: DeviceNames[], { ownArrays }: Active): CheckResult {
  if (!findProgram(files, FIRST_PROCESS, 'mdadm')) return skipped('the host has no mdadm');
  const conf = readMdadmConf(files);
  const exposure = mdadmExposure(files, conf, devices);
  if (exposure.kind === 'safe') return ok(exposure.reason);
  // Only the first AUTO line counts.
  const command = conf.auto ? `sed -i '1i AUTO -all' ${conf.file}` : `echo 'AUTO -all' >> ${conf.file}`;
  const own = ownArrays.map((name) => `/dev/${name}`).join(' ');
  const first = own && `, see that ${conf.file} has the ARRAY lines that "mdadm --detail --brief ${own}" prints, then`;
  return warn(
    `mdadm would assemble a guest's RAID array, from a device such as ${exposure.example}`,
    `On the host${first}: ${command}`,
  );
}
