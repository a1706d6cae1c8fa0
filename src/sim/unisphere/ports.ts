// The simulated array's front-end ports.

export interface SimPort {
  director: string;
  port: string;
  /** The target's IQN, or its WWPN. */
  identifier: string;
  /** An iSCSI target is a virtual port, reached through an address on a physical one. */
  iscsi?: { ip: string; physicalPort: string };
}

export interface IscsiTarget {
  iqn: string;
  ip: string;
}

export const ISCSI_PORT_GROUP = 'PG1';
export const FC_PORT_GROUP = 'PG-FC';

/** Each target gets a director of its own. */
export function iscsiPorts(targets: IscsiTarget[]): SimPort[] {
  return targets.map(({ iqn, ip }, at) => ({
    director: `SE-${at + 1}E`,
    port: '000',
    identifier: iqn,
    iscsi: { ip, physicalPort: '4' },
  }));
}

export function defaultPortGroups(): Map<string, SimPort[]> {
  const targets = [1, 2].map((n) => ({ iqn: `iqn.1992-04.com.emc:600009700bca0000000${n}`, ip: `127.0.0.${n}` }));
  const fcPorts = [1, 2].map((n) => ({ director: `FA-${n}D`, port: '4', identifier: `50000973b000000${n}` }));
  return new Map([
    [ISCSI_PORT_GROUP, iscsiPorts(targets)],
    [FC_PORT_GROUP, fcPorts],
  ]);
}
