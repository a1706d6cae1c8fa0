import { takeOut } from './mutant.ts';

const JUDGE = 'src/openstack/failed-operation.ts';
const finishTest = (name: string) => ({ caughtBy: ['test/workflows/finish', '-t', name], built: true });

takeOut([
  {
    guard: "finish: the failed request must be the instance's latest action",
    file: JUDGE,
    change: ['isThisOperation && failed.includes(latest.request_id)', 'actions.some((each) => each.hasFailed)'],
    ...finishTest('after another action'),
  },
  {
    guard: 'finish: the failed request must be of this operation',
    file: JUDGE,
    change: ['isThisOperation && failed.includes(latest.request_id)', 'failed.includes(latest.request_id)'],
    ...finishTest("which was no delete's"),
  },
  {
    guard: 'finish: the instance must be on the host that asked',
    file: JUDGE,
    change: ['server.host !== host', 'false'],
    ...finishTest('on another host'),
  },
  {
    guard: 'finish: a reset of the state counts as an action',
    file: JUDGE,
    change: ["operation === 'delete' && server.vmState !== 'error'", 'false'],
    ...finishTest('after a reset of its state'),
  },
  {
    guard: "finish: an operator's word covers only what was on show",
    file: JUDGE,
    change: ['latest.request_id === allowedAfter', 'allowedAfter'],
    ...finishTest('who has not seen'),
  },
  {
    guard: 'finish: a cancelled detach is not overridden',
    file: 'activities/openstack/finish.ts',
    change: ["item.state === 'refused' || item.state === 'cancelled'", 'false'],
    ...finishTest('after its detach was cancelled'),
  },
  {
    guard: "gateway: a host can't vouch for a repeat",
    file: 'src/gateway/host-requests.ts',
    change: ['requireOwnWorkflow(host, workflowId, ID_KINDS.detachInstance);', ''],
    caughtBy: ['test/gateway/refusals.test.ts', '-t', 'failed operations'],
    built: true,
  },
  {
    guard: 'owed: later work does not settle lost writes',
    file: 'src/work/owed.ts',
    change: ["item.kind !== 'writes-lost' && !item.open", '!item.open'],
    caughtBy: ['test/cli/owed.test.ts', '-t', 'lost writes'],
    built: true,
  },
  {
    guard: 'a force without Temporal takes only the volume that was named',
    file: 'src/cli/force-here.ts',
    change: ['subjects.includes(subjectOf(volume))', 'subjects.length > 0'],
    caughtBy: ['test/nova-hook/hook.test.ts', '-t', 'cuts off only its volume'],
    built: true,
  },
]);
