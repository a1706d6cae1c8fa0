// A link that outlives its device leads to the next volume that gets that name.
import { dirname, resolve } from 'node:path';
import type { Files } from '../../machine/machine.ts';
import { devicesOf, nameOf } from '../../topology/footprint.ts';
import type { Survey } from '../../topology/survey.ts';
import type { Fenced, Step } from '../fence.ts';

const MAX_HOPS = 4;

/** Whether the link, or a link that it leads to, ends at one of these devices. */
function leadsTo(files: Files, link: string, names: string[]): boolean {
  let path = link;
  for (let hops = 0; hops < MAX_HOPS; hops++) {
    const target = files.link(path);
    if (target === undefined) return false;
    path = resolve(dirname(path), target);
    if (names.some((name) => path === `/dev/${name}`)) return true;
  }
  return false;
}

async function removeLinks(step: Step, { hold }: Fenced, links: string[], names: string[]): Promise<void> {
  const files = await step.host.machine.files();
  const stale = links.filter((link) => leadsTo(files, link, names));
  await Promise.all(stale.map((link) => hold.act('removeLink', link, files.link(link) ?? '')));
}

/** os-brick names this link after the device, so it is known to be this volume's only while that device is there. */
export async function removeEncryptedLink(step: Step, volume: Fenced, seen: Survey): Promise<void> {
  const link = volume.task.volume.encryptedLink;
  if (link) await removeLinks(step, volume, [link], devicesOf(seen).map(nameOf));
}

/** udev removes these too, but under a backlog only long after the devices have gone. */
export async function removeWwidLinks(step: Step, volume: Fenced, seen: Survey, removed: string[]): Promise<void> {
  const { wwid, map } = seen;
  const ofMap = map ? [`dm-uuid-${map.uuid}`, `dm-name-${map.dmName}`] : [];
  const links = [`scsi-${wwid}`, `wwn-0x${wwid.slice(1)}`, ...ofMap].map((name) => `/dev/disk/by-id/${name}`);
  await removeLinks(step, volume, links, removed);
}
