// Which host one of Cinder's storage groups is named for. This is only a hint: a repair goes by the initiators.
import { createHash } from 'node:crypto';

const LONGEST_LABEL = 16;

/** How Cinder's driver shortens a host's name, unless it has a `powermax_short_host_name_template`. */
export function hostLabel(host: string): string {
  const short = host.replace(/\..*/, '');
  if (short.length <= LONGEST_LABEL) return short;
  const long = short.slice(-6) + createHash('md5').update(short.toLowerCase()).digest('hex');
  return long.slice(0, LONGEST_LABEL / 2) + long.slice(-LONGEST_LABEL / 2);
}

/** A group is `OS-<label>-<SRP>-…` or `OS-<label>-No_SLO-…`. Of `node` and `node-1`, the longer label is meant. */
export function hostsByGroup(hosts: string[]): (group: string) => string | undefined {
  const labels = hosts.map((host) => ({ host, prefix: `OS-${hostLabel(host)}-` }));
  labels.sort((a, b) => b.prefix.length - a.prefix.length);
  return (group) => labels.find(({ prefix }) => group.startsWith(prefix))?.host;
}
