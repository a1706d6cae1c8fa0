// Every reason for which work waits, is blocked or is refused. Each has an entry in docs/runbook.md.

const DETACH = [
  'in-use',
  'other-instance',
  'no-usable-path',
  'path-unsure',
  'flush-failed',
  'call-pending',
  'os-brick-busy',
  'logout-failed',
  'keeps-returning',
  'no-worker',
  'host-worker-down',
  'guest-running',
  'unidentified',
  'wwid-clash',
  'volumes-unknown',
  'host-disk',
  'still-exported',
] as const;

const DELETE = [
  'link-unfinished',
  'deallocating',
  'wait-overdue',
  'link-failed',
  'cascade',
  'retained-snapshot',
  'write-refused',
  'array-unsettled',
  'array-paused',
  'array-unconfigured',
  'unisphere-unreachable',
  'unisphere-error',
  'unisphere-certificate',
  'unisphere-login',
  'unisphere-forbidden',
  'volume-masked',
  'user-snapshot',
  'volume-replicated',
  'volume-unmanaged',
  'volume-unidentified',
  'volume-ambiguous',
  'wrong-device',
  'no-cloud',
  'cinder-unavailable',
  'cinder-keeps-record',
  'cinder-offers-volume',
  'cinder-other-array',
  'cinder-other-backend',
  'cinder-group-member',
  'cinder-other-cloud',
] as const;

const ROLLBACK = [
  'service-token-needed',
  'cinder-deleting',
  'cinder-refused',
  'step-cancelled',
  'attachment-remains',
  'instance-unknown',
  'instance-alive',
  'unsupported-attachment',
  'attachment-host-unknown',
  'cinder-delete-failed',
] as const;

const REPAIR = ['finding-outdated', 'volume-attached', 'host-has-volume', 'host-unconfirmed'] as const;

const FINISH = [
  'detach-open',
  'detach-unfinished',
  'nova-busy',
  'instance-changed',
  'repeat-failed',
  'repeat-by-hand',
] as const;

export const BLOCKER_CODES = [...DETACH, ...DELETE, ...ROLLBACK, ...REPAIR, ...FINISH, 'step-failed'] as const;

export type BlockerCode = (typeof BLOCKER_CODES)[number];
