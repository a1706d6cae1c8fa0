// The transports that unmoor supports, and which of them an address, a path or a target belongs to.
import type { Address } from '../../contract/volume.ts';
import { fc } from './fc.ts';
import { iscsi, iscsiLogins } from './iscsi.ts';
import type { Logins, LoginTarget, Transport } from './transport.ts';

const BY_NAME: Record<Address['transport'], Transport> = { iscsi, fc };

export const TRANSPORTS: Transport[] = Object.values(BY_NAME);

export function transportOf(address: Address): Transport {
  return BY_NAME[address.transport];
}

/** Throws for a local disk, which no step may change. */
export function transportOfPath({ name, address }: { name: string; address?: Address }): Transport {
  if (!address) throw new Error(`${name} is not a SAN disk`);
  return transportOf(address);
}

/** A stored target that names no transport is an iSCSI target, and no other kind is stored. */
export function loginsOf(_target: LoginTarget): Logins {
  return iscsiLogins;
}

export function addressKey(address: Address): string {
  return transportOf(address).addressKey(address);
}

export function targetKey(target: LoginTarget): string {
  return loginsOf(target).targetKey(target);
}

export function describeTarget(target: LoginTarget): string {
  return loginsOf(target).describeTarget(target);
}

/** The targets that the host logs in to for these addresses. */
export function loginTargetsOf(addresses: Address[]): LoginTarget[] {
  return addresses
    .map((address) => transportOf(address).logins?.targetOf(address))
    .filter((target) => target !== undefined);
}
