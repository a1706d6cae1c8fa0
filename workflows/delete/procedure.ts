// The delete runbook. Each pass inspects the volume afresh, and does what is left to do.
import { type ArrayBlocker, blockers } from '../../src/contract/array-blockers.ts';
import type { BlockerCode } from '../../src/contract/blocker-codes.ts';
import type { Blocker, Ending } from '../../src/contract/report.ts';
import type { DeletePlan } from '../../src/vmax/delete/plan.ts';
import type { Deletion } from './deletion.ts';
import { type DeleteFinding, inspect } from './inspect.ts';
import { needsDeallocationIn01 } from './replay-0.1.ts';
import { ArraySteps, Setback } from './steps.ts';
import { backOffFrom, waitForLinks, watchBlocker } from './waits.ts';

/** The writes, in order. A step that does not get done throws a Setback, which ends the pass. */
async function tearDown(array: ArraySteps, plan: DeletePlan, mustDeallocate: boolean): Promise<void> {
  for (const link of plan.targets) await array.unlinkTarget(link);
  for (const snapshot of plan.snapshots) await array.terminateSnapshot(snapshot);
  if (plan.origin) await array.unlinkFromSource(plan.origin);
  await array.terminateCloneSnapshot();
  if (plan.groups.length > 0) await array.leaveStorageGroups();
  if (mustDeallocate) await array.deallocate();
  await array.deleteVolume();
  await array.confirmDeleted();
}

/** Gives the delete's ending, or nothing if it takes another pass. */
export async function runPass(deletion: Deletion): Promise<Ending | undefined> {
  const found = await inspect(deletion);
  try {
    return await actOn(deletion, found);
  } catch (error) {
    if (error instanceof Setback) return recover(deletion, error);
    throw error;
  }
}

async function actOn(deletion: Deletion, found: DeleteFinding): Promise<Ending | undefined> {
  const { memory } = deletion;
  switch (found.kind) {
    case 'ready': {
      const { plan } = found;
      memory.cloneSnapshot = plan.cloneSnapshot ?? memory.cloneSnapshot;
      await tearDown(new ArraySteps(deletion, plan.groups), plan, plan.freesFirst || memory.mustFree === true);
      return deleted(deletion);
    }
    case 'unfinished':
      await waitForLinks(deletion, found.blocker, found.links);
      return undefined;
    case 'held':
      memory.policies = found.policies ?? memory.policies;
      // A snapshot policy keeps making snapshots until the volume leaves its group.
      if (found.leave) await new ArraySteps(deletion, found.leave).leaveStorageGroups();
      await watchBlocker(deletion, found.blocker);
      return undefined;
    case 'refused':
      if (mayEndRefused(deletion)) return { state: 'refused', blocker: found.blocker };
      if ('unwatchable' in found) await backOffFrom(deletion, found.blocker);
      else await watchBlocker(deletion, found.blocker);
      return undefined;
    case 'alive':
      return refuseLiveVolume(deletion, found.blocker);
    case 'gone':
      return gone(deletion, found.message);
    case 'renamed':
      return undefined;
  }
}

/** The next inspection finds these blockers too, and they can then be watched. */
const WATCHABLE: BlockerCode[] = ['array-paused', 'unisphere-login'];
/** Inspecting again at once could loop, so every third time it backs off first. */
const INSPECTIONS_PER_BACK_OFF = 3;

async function recover(deletion: Deletion, { outcome }: Setback): Promise<Ending | undefined> {
  const { memory } = deletion;
  if (outcome.kind === 'gone') return gone(deletion, outcome.message);
  const blocker: ArrayBlocker = outcome.kind === 'held' ? outcome.blocker : blockers.unsettled();
  if (blocker.needsDeallocation || needsDeallocationIn01(blocker)) memory.mustFree = true;
  if (outcome.kind === 'changed' || WATCHABLE.includes(blocker.code)) {
    memory.changes++;
    if (memory.changes % INSPECTIONS_PER_BACK_OFF !== 0) return undefined;
  }
  await backOffFrom(deletion, blocker);
  return undefined;
}

/** A delete that Cinder has forgotten, or that is half done, stays blocked: nothing else would show the device. */
function mayEndRefused({ input, memory }: Deletion): boolean {
  return input.cinderCheck !== 'hook' && !memory.begun;
}

function refuseLiveVolume({ memory, leftBehind }: Deletion, blocker: Blocker): Ending {
  const message = memory.begun ? `${blocker.message}; ${leftBehind}` : blocker.message;
  return { state: 'refused', blocker: { ...blocker, message } };
}

function deleted({ target }: Deletion): Ending {
  return { state: 'done', outcome: 'deleted', message: `device ${target.device} is gone from array ${target.array}` };
}

function gone({ memory }: Deletion, message: string): Ending {
  memory.lost = 'device';
  // The array may have carried out our delete, and its reply been lost.
  return { state: 'done', outcome: memory.deleteSent ? 'deleted' : 'already-gone', message };
}
