// deleteVmaxVolume: repeats the runbook in procedure.ts until the delete has ended.
import { workflowInfo } from '@temporalio/workflow';
import type { DeleteInput } from '../../src/contract/delete-request.ts';
import type { Ending, Report } from '../../src/contract/report.ts';
import { requireKnownFormat } from '../shared/failures.ts';
import { continueAsNewWithStatus, LONGEST_HISTORY } from '../shared/history.ts';
import { settleCinder } from '../shared/openstack-steps.ts';
import { Deletion } from './deletion.ts';
import { dryRunDelete } from './dry-run.ts';
import type { Memory } from './memory.ts';
import { runPass } from './procedure.ts';
import { upgradeMemory } from './replay-0.1.ts';
import { waitForHook } from './waits.ts';

export async function deleteVmaxVolume(input: DeleteInput, memory?: Memory): Promise<Report> {
  requireKnownFormat(input);
  const deletion = new Deletion(input, memory && upgradeMemory(memory));
  const procedure = input.dryRun ? dryRunDelete : deleteVolume;
  return deletion.tracker.run(
    async () => deletion.show(await procedure(deletion)),
    () => deletion.leftBehind,
  );
}

async function deleteVolume(deletion: Deletion): Promise<Ending> {
  const { input, memory, tracker } = deletion;
  await waitForHook(deletion);
  let ending = await runPass(deletion);
  while (!ending) {
    if (workflowInfo().historyLength > LONGEST_HISTORY) {
      const carried = { ...memory, item: tracker.items[0], forces: tracker.forces };
      await continueAsNewWithStatus<typeof deleteVmaxVolume>(input, carried);
    }
    ending = await runPass(deletion);
  }
  if (ending.state === 'done' && input.cinderCheck === 'required') await settleCinder(deletion);
  return ending;
}
