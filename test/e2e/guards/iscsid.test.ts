import { takeOut } from './mutant.ts';

const file = 'src/host/machine/iscsid.ts';
const caughtBy = ['test/doctor/iscsi.test.ts'];

takeOut([
  { guard: "iscsid is root's", file, change: ['!isRoot || ', ''], caughtBy },
  { guard: 'iscsid is in no unprivileged container', file, change: [' || !isAdmin', ''], caughtBy },
  { guard: 'iscsid is no other set-uid program', file, change: ['.test(program)', ".test('iscsid')"], caughtBy },
  { guard: 'iscsid is in no user namespace', file, change: ["isHosts('user') && ", ''], caughtBy },
  { guard: "iscsid is on the host's network", file, change: [" && isHosts('net')", ''], caughtBy },
]);
