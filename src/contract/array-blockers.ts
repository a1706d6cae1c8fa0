// Everything on the array's side that can block or refuse a delete, with what to do about it.
import type { Blocker } from './report.ts';

export interface ArrayBlocker extends Blocker {
  /** The array refused a write because the device's tracks must be freed first. */
  needsDeallocation?: true;
}

const MAX_LISTED = 5;
const CONTINUES = 'The delete continues automatically';

function list(names: string[]): string {
  const listed = names.slice(0, MAX_LISTED).join(', ');
  return names.length > MAX_LISTED ? `${listed} and ${names.length - MAX_LISTED} more` : listed;
}

export const blockers = {
  unconfigured: (detail: string): Blocker => ({
    code: 'array-unconfigured',
    message: detail,
    next: 'Give the control workers a cinder.conf with this backend: unmoor serve control --cinder-conf FILE',
  }),
  unserved: (array: string): Blocker =>
    blockers.unconfigured(`no running control worker has array ${array} in its cinder.conf`),
  unsearched: (arrays: string[]): Blocker => ({
    code: 'array-unconfigured',
    message: `it was not found, but no running control worker can search array ${list(arrays)}, which Cinder uses too`,
    next: 'Start a control worker that has that array in its cinder.conf, or name the array with --array.',
  }),
  paused: (array: string): Blocker => ({
    code: 'array-paused',
    message: `the queue of array ${array} is paused`,
    next: `unmoor queue resume --array ${array}`,
  }),
  unreachable: (server: string, cause: string): Blocker => ({
    code: 'unisphere-unreachable',
    message: `Unisphere at ${server} does not answer: ${cause}`,
    next: 'Check Unisphere and the network to it. Retrying automatically.',
  }),
  certificate: (server: string, cause: string): Blocker => ({
    code: 'unisphere-certificate',
    message: `the certificate of Unisphere at ${server} is not trusted: ${cause}`,
    next: "Name its CA in the backend's driver_ssl_cert_path in cinder.conf, or in [array] ca_file in unmoor.conf.",
  }),
  login: (server: string, wait: { usual: string; afterRetry: string }): Blocker => ({
    code: 'unisphere-login',
    message: `Unisphere at ${server} rejected the login. To avoid locking the account, unmoor waits ${wait.usual} (login_retry) between tries`,
    next: `Correct san_login or san_password in cinder.conf, which takes effect at once. Or fix the account and run unmoor retry, which shortens the wait to ${wait.afterRetry}.`,
  }),
  forbidden: (server: string, request: string): Blocker => ({
    code: 'unisphere-forbidden',
    message: `Unisphere at ${server} forbids ${request} to this account`,
    next: 'Give the account the StorageAdmin role on the array.',
  }),
  badReply: (server: string, detail: string): Blocker => ({
    code: 'unisphere-error',
    message: `Unisphere at ${server} gave no usable answer: ${detail}`,
    next: 'Check that this is Unisphere, that it is healthy and that it manages the array. Retrying automatically.',
  }),
  catchingUp: (server: string, wait: string): Blocker => ({
    code: 'unisphere-error',
    message: `Unisphere at ${server} could not be refreshed, so its view of the array may be stale; it takes over once it has answered for ${wait} (failover_settle)`,
    next: `${CONTINUES} after that.`,
  }),
  writeRefused: (detail: string): ArrayBlocker => ({
    code: 'write-refused',
    message: `the array refused ${detail}`,
    next: 'Fix the cause. Retrying automatically; unmoor retry tries at once.',
  }),
  masked: (device: string, views: string[]): Blocker => ({
    code: 'volume-masked',
    message: `device ${device} is exported to a host${views.length > 0 ? ` by masking view ${list(views)}` : ''}`,
    next: 'Detach the volume through Nova or Cinder, then delete it again.',
  }),
  replicated: (device: string, groups: number[]): Blocker => ({
    code: 'volume-replicated',
    message: `device ${device} is paired in SRDF group ${list(groups.map(String))}`,
    next: 'Delete it through Cinder, whose own driver ends the pair.',
  }),
  halfReplicated: (device: string, group: string): Blocker => ({
    code: 'volume-replicated',
    message: `device ${device} has no SRDF pair but is still in ${group}, so a delete by Cinder stopped halfway. Its R2, the device of the same name on the remote array, may be left, and the SRDF group of ${group} may be suspended`,
    next: 'In Unisphere, resume that SRDF group, then delete both devices.',
  }),
  unmanaged: (device: string): Blocker => ({
    code: 'volume-unmanaged',
    message: `device ${device} looks like a volume that was unmanaged from Cinder to keep its data`,
    next: `A device in OS-Unmanaged is never deleted. If this is instead a volume from before Pike: unmoor delete VOLUME_ID --device ${device} --skip-cinder-check`,
  }),
  unmanagedSince: (device: string): Blocker => ({
    code: 'volume-unmanaged',
    message: `the volume has been unmanaged since its delete began, to keep the data of device ${device}`,
    next: 'Nothing: the device is kept.',
  }),
  unidentified: (device: string, identifier: string | undefined): Blocker => ({
    code: 'volume-unidentified',
    message: `device ${device} has ${identifier ? `the identifier "${identifier}"` : 'no identifier'}, so its owner is unknown`,
    next: 'If it is this volume, give it the identifier OS-<volume id> in Unisphere. Otherwise leave it.',
  }),
  ambiguous: (places: string[]): Blocker => ({
    code: 'volume-ambiguous',
    message: `several devices have this volume's identifier: ${list(places)}`,
    next: 'Name one with --array and --device.',
  }),
  elsewhere: (device: string, others: string[]): Blocker => ({
    code: 'wrong-device',
    message: `device ${device} is not this volume; ${list(others)} has its identifier`,
    next: 'Check --device, or leave it out.',
  }),
  userSnapshot: (device: string, names: string[]): Blocker => ({
    code: 'user-snapshot',
    message: `device ${device} has the snapshot ${list(names)}`,
    next: 'Delete the snapshot first, through Cinder if it is one of its own.',
  }),
  retainedSnapshot: (device: string, names: string[]): Blocker => ({
    code: 'retained-snapshot',
    message: `device ${device} has the secure or policy snapshot ${list(names)}`,
    next: `${CONTINUES} when the snapshot expires.`,
  }),
  cascade: (target: string): Blocker => ({
    code: 'cascade',
    message: `its target ${target} has snapshots of its own, and can't be unlinked while they exist`,
    next: `${CONTINUES} when the snapshots of ${target} are gone.`,
  }),
  linkFailed: (source: string, target: string): Blocker => ({
    code: 'link-failed',
    message: `the link from ${source} to ${target} has failed`,
    next: `Check the SRP's free space and relink it in Unisphere. If ${target} is the volume being deleted, unmoor force breaks the link.`,
  }),
  linkUnfinished: (links: string[], forceable: boolean): Blocker => ({
    code: 'link-unfinished',
    message: `waiting for the array to finish ${list(links)}`,
    next: forceable ? `${CONTINUES}. unmoor force skips the wait.` : `${CONTINUES}.`,
  }),
  deallocating: (device: string): Blocker => ({
    code: 'deallocating',
    message: `waiting for the array to free the tracks of device ${device}`,
    next: `${CONTINUES}.`,
  }),
  unsettled: (): Blocker => ({
    code: 'array-unsettled',
    message: 'the volume keeps changing on the array between its inspection and the next write',
    next: 'Check whether someone else is changing it. Retrying automatically.',
  }),
  overdue: ({ message, next }: Blocker): Blocker => ({
    code: 'wait-overdue',
    message: `past wait_deadline, and still ${message}`,
    next: `Check the array's load and free space. ${next}`,
  }),
};
