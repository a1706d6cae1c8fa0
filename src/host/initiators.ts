// The names under which an array knows this host.
import type { Files } from './machine/machine.ts';

/** The second is the host's own file, seen from a container. */
const IQN_FILES = ['/etc/iscsi/initiatorname.iscsi', '/proc/1/root/etc/iscsi/initiatorname.iscsi'];

export function initiatorsOf(files: Files): string[] {
  const inSysfs = (dir: string, attribute: string): (string | undefined)[] =>
    files.list(dir).map((name) => files.read(`${dir}/${name}/${attribute}`));
  const configured = IQN_FILES.map((path) => /^InitiatorName\s*=\s*(\S+)/m.exec(files.read(path) ?? '')?.[1]);
  const names = [
    ...configured,
    ...inSysfs('/sys/class/iscsi_session', 'initiatorname'),
    ...inSysfs('/sys/class/fc_host', 'port_name'),
  ];
  const spelled = names.map((name = '') => name.trim().toLowerCase().replace(/^0x/, ''));
  return [...new Set(spelled.filter(Boolean))];
}
