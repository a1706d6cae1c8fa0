// The host's own configuration, whether or not doctor runs in a container.
import type { Files } from '../../host/machine/machine.ts';
import { FIRST_PROCESS, rootOf } from '../../host/machine/roots.ts';

export const HOST = rootOf(FIRST_PROCESS);

/** A file hides those of the same name in later directories. */
const RULE_DIRS = ['/etc', '/run', '/usr/local/lib', '/usr/lib', '/lib'].map((dir) => `${HOST}${dir}/udev/rules.d`);

export function hasUdevRule(files: Files, command: RegExp): boolean {
  const inForce = new Map<string, string>();
  for (const dir of RULE_DIRS.toReversed()) {
    for (const name of files.list(dir).filter((each) => each.endsWith('.rules'))) inForce.set(name, `${dir}/${name}`);
  }
  const lines = [...inForce.values()].flatMap((path) => (files.read(path) ?? '').split('\n'));
  return lines.some((line) => !/^\s*#/.test(line) && command.test(line));
}
