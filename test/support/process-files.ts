// What procfs shows of the host's first process, of iscsid and of containers, for a simulated host's files.
import type { FileTree } from '../../src/sim/host/files.ts';

const ALL_CAPABILITIES = '000001ffffffffff';

/** `mounts` has the device and directory behind each mount point. */
export const mountinfo = (mounts: Record<string, string>) =>
  Object.entries(mounts)
    .map(([mountPoint, source], at) => `${at + 30} 1 ${source} ${mountPoint} rw - ext4 none rw\n`)
    .join('');

export const HOST_MOUNTS = { '/': '8:1 /' };

export function processFiles(pid: number | 'self', name: string, changes: Record<string, unknown> = {}): FileTree {
  const { uids = '0\t0\t0\t0', capabilities = ALL_CAPABILITIES, mounts = HOST_MOUNTS, ...links } = changes;
  const files = {
    comm: `${name}\n`,
    status: `Name:\t${name}\nUid:\t${uids}\nCapEff:\t${capabilities}\n`,
    mountinfo: mountinfo(mounts as Record<string, string>),
    exe: `/usr/sbin/${name}`,
    'ns/user': 'user:[1]',
    'ns/net': 'net:[1]',
    ...links,
  };
  return Object.fromEntries(Object.entries(files).map(([file, text]) => [`/proc/${pid}/${file}`, text]));
}

/** A worker that runs on the host itself. */
export const ON_THE_HOST = {
  ...processFiles(1, 'systemd'),
  ...processFiles(2, 'kthreadd'),
  ...processFiles('self', 'node'),
};
