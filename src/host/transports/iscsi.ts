// iSCSI, through open-iscsi: sessions are read from sysfs, and closed with iscsiadm.
import { lookup } from 'node:dns/promises';
import { isIP } from 'node:net';
import { canonicalPortal } from '../../contract/portal.ts';
import type { Address, IscsiTarget } from '../../contract/volume.ts';
import { memoised } from '../lookup.ts';
import { ALREADY_GONE, ISCSIADM_LATE, ISCSIADM_MS, NO_ISCSID, TARGET_UNREACHABLE } from '../machine/iscsiadm-codes.ts';
import { nodeDatabases } from '../machine/iscsid.ts';
import type { Files } from '../machine/machine.ts';
import { parsePlace, scsiCommands } from './scsi.ts';
import type { HostSession, Logins, LogoutContext, LogoutResult, Transport, TransportView } from './transport.ts';

type IscsiAddress = Extract<Address, { transport: 'iscsi' }>;

const SESSIONS = '/sys/class/iscsi_session';
/** RAID controller, enclosure, well-known LUN and no device: a target shows these whether or not it has volumes. */
const PSEUDO_LUN_TYPES = new Set(['12', '13', '30', '31']);

export const iscsiLogins: Logins<IscsiAddress> = {
  targetOf: ({ portal, iqn }) => ({ portal, iqn }),
  targetKey,
  describeTarget,
  logOut: logOutOf,
  forget: deleteNodeRecord,
  // A target may have a session on each of two interfaces.
  callMs: 2 * ISCSIADM_MS + 5000,
  tool: 'iscsiadm',
  logoutCommand: ({ id }) => `iscsiadm -m session -r ${id} --logout`,
  autoScans,
};

export const iscsi: Transport<IscsiAddress> = {
  ...scsiCommands,
  view,
  addressKey: (address) => `${targetKey(address)} ${address.lun}`,
  exportKey: ({ iqn, lun }) => `${iqn.toLowerCase()} ${lun}`,
  describePath: ({ portal, lun }) => `${portal} LUN ${lun}`,
  describeExport: ({ iqn, lun }) => `${iqn} LUN ${lun}`,
  logins: iscsiLogins,
};

export function isIscsi(address: Address | undefined): address is IscsiAddress {
  return address?.transport === 'iscsi';
}

function targetKey({ portal, iqn }: IscsiTarget): string {
  return `${portal} ${iqn.toLowerCase()}`;
}

function describeTarget({ portal, iqn }: IscsiTarget): string {
  return `${iqn} at ${portal}`;
}

function view(files: Files): TransportView<IscsiAddress> {
  const session = memoised((name: string) => readSession(files, name));
  const sessions = memoised<void, HostSession[]>(() => files.list(SESSIONS).map(session));
  return {
    addressAt(place) {
      const found = parsePlace(place);
      if (!found || !/^session\d+$/.test(found.parent)) return undefined;
      return { transport: 'iscsi', ...session(found.parent).target, lun: found.lun };
    },
    resolve: (address) => resolvePortal(address, sessions),
    sessions,
  };
}

function readSession(files: Files, name: string): HostSession {
  const text = (path: string): string | undefined => files.read(path)?.trim();
  const id = name.slice('session'.length);
  const connection = `/sys/class/iscsi_connection/connection${id}:0`;
  const address = text(`${connection}/persistent_address`) ?? '';
  const host = address.includes(':') ? `[${address}]` : address;
  const portal = `${host}:${text(`${connection}/persistent_port`)}`;
  return {
    id,
    name,
    target: { portal: canonicalPortal(portal) ?? portal, iqn: text(`${SESSIONS}/${name}/targetname`) ?? '' },
    state: text(`${SESSIONS}/${name}/state`) ?? '',
    occupancy: memoised<void, ReturnType<HostSession['occupancy']>>(() => readOccupancy(files, name)),
  };
}

function readOccupancy(files: Files, session: string): ReturnType<HostSession['occupancy']> {
  const dir = `${SESSIONS}/${session}/device`;
  const entries = files.list(dir);
  // This directory always has entries, so an empty listing does not prove that the session is empty.
  let found: 'empty' | 'probing' = entries.length > 0 ? 'empty' : 'probing';
  for (const target of entries.filter((entry) => entry.startsWith('target'))) {
    for (const lun of files.list(`${dir}/${target}`).filter((entry) => /^[\d:]+$/.test(entry))) {
      if (files.list(`${dir}/${target}/${lun}/block`).length > 0) return 'used';
      const type = files.read(`${dir}/${target}/${lun}/type`)?.trim() ?? '';
      if (!PSEUDO_LUN_TYPES.has(type)) found = 'probing';
    }
  }
  return found;
}

/** A request may give a portal by host name, where the session has its IP address. */
async function resolvePortal(address: IscsiAddress, sessions: () => HostSession[]): Promise<IscsiAddress[]> {
  const [, name = '', port] = /^(.*):(\d+)$/.exec(address.portal) ?? [];
  if (name.startsWith('[') || isIP(name)) return [address];
  const portals = sessions()
    .filter(({ target }) => target.iqn.toLowerCase() === address.iqn.toLowerCase())
    .map(({ target }) => target.portal);
  if (portals.length === 0 || portals.includes(address.portal)) return [address];
  const found = await lookup(name, { all: true });
  return found.map((ip) => ({ ...address, portal: canonicalPortal(`[${ip.address}]:${port}`) ?? address.portal }));
}

async function logOutOf({ machine, hold, audit }: LogoutContext, sessions: HostSession[]): Promise<LogoutResult> {
  for (const { id, name, target } of sessions) {
    audit('log out', { ...target, session: id });
    const { exitCode = 0, output } = await hold.act('iscsiadm', ['-m', 'session', '-r', id, '--logout']);
    const files = await machine.files();
    if (!files.list(SESSIONS).includes(name)) continue;
    const state = files.read(`${SESSIONS}/${name}/state`)?.trim();
    const timedOut = exitCode === ISCSIADM_LATE;
    // iscsid refuses to log out of a session that it is trying to reconnect.
    if (timedOut || exitCode === NO_ISCSID || TARGET_UNREACHABLE.includes(exitCode) || state !== 'LOGGED_IN') {
      const cause = output.trim().replaceAll('\n', ' ') || `it is ${state}`;
      return { kind: 'owed', target, cause, timedOut };
    }
    return { kind: 'failed', message: `logging out of ${describeTarget(target)} failed: ${output.trim()}` };
  }
  return { kind: 'done' };
}

async function deleteNodeRecord({ hold, audit }: LogoutContext, target: IscsiTarget): Promise<LogoutResult> {
  const { portal, iqn } = target;
  audit('delete node record', { portal, iqn });
  const { exitCode, output } = await hold.act('iscsiadm', ['-m', 'node', '-T', iqn, '-p', portal, '-o', 'delete']);
  // There is no exit code if iscsiadm is not installed, and then there is no record either.
  if (!exitCode || ALREADY_GONE.includes(exitCode)) return { kind: 'done' };
  if (exitCode === ISCSIADM_LATE) return { kind: 'owed', target, cause: output, timedOut: true };
  if (exitCode === NO_ISCSID) return { kind: 'owed', target, cause: output };
  return { kind: 'failed', message: `deleting the node record of ${describeTarget(target)} failed: ${output.trim()}` };
}

/** The node database has a directory for each target, and under it a file for each portal and interface. */
function autoScans(files: Files): ReturnType<Logins['autoScans']> {
  const hasAutoScan = (path: string): boolean => {
    const entries = files.list(path);
    if (entries.length > 0) return entries.some((entry) => hasAutoScan(`${path}/${entry}`));
    return /^node\.session\.scan = auto/m.test(files.read(path) ?? '');
  };
  const iqns = nodeDatabases(files).flatMap((dir) => files.list(dir).filter((iqn) => hasAutoScan(`${dir}/${iqn}`)));
  return iqns.map((iqn) => ({
    target: iqn,
    cause: 'iscsid scans this target automatically, which brings detached volumes back',
    remedy: `iscsiadm -m node -T ${iqn} -o update -n node.session.scan -v manual`,
  }));
}
