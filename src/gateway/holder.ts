// Whose a client certificate is, and what it entitles them to.
import type { PeerCertificate } from 'node:tls';
import { hostName } from '../contract/names.ts';

export type Role = 'host' | 'read-only' | 'full';

export interface Holder {
  role: Role;
  /** The certificate's common name. For a host, its name in Nova. */
  name: string;
}

const ROLE_PREFIX = 'unmoor-';
const ROLE_BY_UNIT = new Map<string, Role>([
  ['unmoor-full', 'full'],
  ['unmoor-read-only', 'read-only'],
]);

/** A certificate that names no role is a host's, which is the least that it could be given. */
export function holderOf({ subject }: Pick<PeerCertificate, 'subject'>): Holder | { fault: string } {
  const [name, ...otherNames] = valuesOf(subject?.CN);
  if (name === undefined || otherNames.length > 0) return { fault: 'must have exactly one common name (CN)' };

  const [unit, ...otherUnits] = valuesOf(subject.OU).filter((each) => each.toLowerCase().startsWith(ROLE_PREFIX));
  if (unit === undefined) {
    if (hostName.safeParse(name).data !== name) return { fault: 'has a common name (CN) that is not a host name' };
    return { role: 'host', name };
  }
  const role = ROLE_BY_UNIT.get(unit);
  if (!role || otherUnits.length > 0) {
    return { fault: `must name one role at most, as OU=${[...ROLE_BY_UNIT.keys()].join(' or OU=')}` };
  }
  return { role, name };
}

/** Node gives a field that is repeated as a list. */
function valuesOf(field: string | string[] | undefined): string[] {
  return [field ?? []].flat();
}
