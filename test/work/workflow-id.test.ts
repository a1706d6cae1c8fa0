import { expect, test } from 'vitest';
import { type DeleteInput, deleteRequest } from '../../src/contract/delete-request.ts';
import { parseWorkflowId } from '../../src/work/workflow-id.ts';

const volumeId = '7c9e6679-7425-40de-944b-e07fc1f90ae7';

test.for<[Partial<DeleteInput>, object]>([
  [{}, { kind: 'delete', fromHook: false }],
  [{ cinderCheck: 'skipped' }, { kind: 'delete', fromHook: false }],
  [
    { cinderCheck: 'hook', array: '000197800123', device: '0012A' },
    { kind: 'delete', fromHook: true },
  ],
  [{ dryRun: true }, { kind: 'dry-run', fromHook: false }],
])('the id of a delete with %j reads as %j', ([terms, parsed]) => {
  const request = deleteRequest({ format: 1, volumeId, cinderCheck: 'required', origin: { by: 'test' }, ...terms });
  expect(parseWorkflowId(request.workflowId)).toEqual(parsed);
});

test('the id of other work is neither a delete nor a dry run', () => {
  expect(parseWorkflowId(`detach:plan-1:${volumeId}:abc`)).toEqual({ kind: 'other', fromHook: false });
});
