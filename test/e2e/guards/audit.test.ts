import { takeOut } from './mutant.ts';

const findings = (name: string) => ['test/audit/findings.test.ts', '-t', name];
const writes = (name: string) => ['test/vmax/repair.test.ts', '-t', name];
const commands = (name: string) => ({ caughtBy: ['test/audit/commands.test.ts', '-t', name], built: true });

takeOut([
  {
    guard: 'audit: a finding is in both looks',
    file: 'src/audit/audit.ts',
    change: ['marks.has(mark)', 'mark'],
    caughtBy: findings('both looks'),
  },
  {
    guard: 'audit: an instance that is being worked on is left out',
    file: 'src/audit/picture.ts',
    change: ['isWorkedOn || ', ''],
    caughtBy: findings('any of its names'),
  },
  {
    guard: "audit: so is Cinder's work in flight",
    file: 'src/audit/picture.ts',
    change: [' || isCindersOwn(volume)', ''],
    caughtBy: findings('work in flight'),
  },
  {
    guard: "audit: a cell that is down hides no instance's volumes",
    file: 'src/audit/look.ts',
    change: ['id && onArrays.has(volume_id) && !isListed', 'false'],
    caughtBy: findings('a cell of Nova'),
  },
  {
    guard: "audit: another Cinder's array is not all forgotten",
    file: 'src/audit/audit.ts',
    change: ['arrays.delete(serial)', 'arrays.has(serial)'],
    caughtBy: findings('not this Cinder'),
  },
  {
    guard: "repair: only a repair's write touches an exported device",
    file: 'src/vmax/delete/guard.ts',
    change: ['step.keepsData ?', 'step ?'],
    caughtBy: writes('changed hands'),
  },
  {
    guard: 'repair: a view with another device stays',
    file: 'src/vmax/repair/unmap.ts',
    change: ['(await isLast()) ? release : undefined', 'release'],
    caughtBy: writes('gains a device'),
  },
  {
    guard: "repair: every initiator is the host's",
    file: 'src/vmax/repair/unmap.ts',
    change: ['members.every(', 'members.some('],
    caughtBy: writes('another initiator'),
  },
  {
    guard: 'repair: a renumbered generation is not terminated',
    file: 'src/vmax/repair/snapshots.ts',
    change: ['renumbered || ', ''],
    caughtBy: writes('a new snapshot'),
  },
  {
    guard: 'repair: a volume that the host has stays exported',
    file: 'activities/audit/device-repairs.ts',
    change: ['wwids.includes(wwid)', 'false'],
    ...commands('host still has'),
  },
  {
    guard: 'repair: so does one with an attachment',
    file: 'src/openstack/repair-checks.ts',
    change: ['if (attachment) return', 'if (false) return'],
    ...commands('gets an attachment'),
  },
  {
    guard: "repair: and one that may be another cloud's",
    file: 'src/openstack/repair-checks.ts',
    change: ['owners.length === 0 && !skipCinderCheck', 'false'],
    ...commands('from another host'),
  },
  {
    guard: 'repair: a status that has changed is not reset',
    file: 'src/openstack/repair-checks.ts',
    change: ['volume.changedAt !== Date.parse(asOf)', 'false'],
    ...commands('since the audit'),
  },
  {
    guard: 'repair: a volume that has a device is not deleted',
    file: 'activities/audit/cinder-repairs.ts',
    change: ['if (device) return', 'if (false) return'],
    ...commands('since the audit'),
  },
]);
