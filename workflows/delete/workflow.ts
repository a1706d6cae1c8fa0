// Deletes one volume from a VMAX or PowerMax. Each pass inspects it afresh and does what is left to do.
import { CancellationScope, workflowInfo } from '@temporalio/workflow';
import { blockers } from '../../src/contract/array-blockers.ts';
import type { DeleteInput } from '../../src/contract/delete-request.ts';
import type { Blocker, Ending, Report } from '../../src/contract/report.ts';
import type { DeletePlan } from '../../src/vmax/delete/plan.ts';
import { settleCinder } from '../shared/openstack-steps.ts';
import { continueAsNewWithStatus, requireKnownFormat } from '../shared/tracker.ts';
import { askAfterInspection, mustAskBeforeErasing, objection } from './begun-by-0.1.ts';
import { Deletion, type Memory, type Setback } from './deletion.ts';
import type { ArrayInspection } from './routing.ts';

const LONGEST_HISTORY = 1000;

export async function deleteVmaxVolume(input: DeleteInput, memory?: Memory): Promise<Report> {
  requireKnownFormat(input);
  const deletion = new Deletion(input, memory);
  const { tracker } = deletion;
  return tracker.run(
    async () => {
      await deletion.awaitHook();
      let ending = await pass(deletion);
      while (!ending) {
        if (workflowInfo().historyLength > LONGEST_HISTORY) {
          const kept = { ...deletion.memory, item: tracker.items[0], forces: tracker.forces };
          await continueAsNewWithStatus<typeof deleteVmaxVolume>(input, kept);
        }
        ending = await pass(deletion);
      }
      if (ending.state === 'done' && input.cinderCheck === 'required' && !input.dryRun) await settleCinder(deletion);
      deletion.end(ending);
    },
    () => deletion.leftBehind,
  );
}

async function pass(deletion: Deletion): Promise<Ending | undefined> {
  const { input, memory } = deletion;
  const found = await deletion.inspect();

  const objected = await askAfterInspection(deletion, found);
  if (objected === 'renamed') return undefined;
  if (objected) return refuse(deletion, objected, () => deletion.backOff(objected));

  if (found.kind === 'gone') return gone(deletion, found.message);
  deletion.list(found.place ?? (found.arrays.length === 1 ? { array: found.arrays[0] } : {}));
  if (found.kind === 'alive') return spare(deletion, found.blocker);
  if (found.kind === 'refused') return refuse(deletion, found.blocker, () => deletion.watch(found.blocker));
  if (input.dryRun) return foretell(deletion, found);

  switch (found.kind) {
    case 'held': {
      memory.policies = found.policies ?? memory.policies;
      const setback = found.leave && (await leaveGroups(deletion, found.leave));
      if (setback) return recover(deletion, setback);
      await deletion.watch(found.blocker);
      return undefined;
    }
    case 'unfinished':
      await deletion.wait('wait for links', 'waiting', found.blocker, (array, wait) =>
        array.waitForLinks({ ...wait, array: deletion.target.array, links: found.links }),
      );
      return undefined;
    case 'ready': {
      const setback = await tearDown(deletion, found.plan);
      return setback ? recover(deletion, setback) : deleted(deletion);
    }
  }
}

/** The writes, in order, as far as the first setback. In a cascade the leaves go first. */
async function tearDown(deletion: Deletion, plan: DeletePlan): Promise<Setback | undefined> {
  const { memory } = deletion;
  const { groups, origin } = plan;
  memory.cloneSnapshot = plan.cloneSnapshot ?? memory.cloneSnapshot;
  const terminate = (snapshot: DeletePlan['snapshots'][number]): Promise<Setback | undefined> =>
    deletion.step('terminate snapshots', groups, (array, step) => array.terminateSnapshot({ ...step, snapshot }));

  const started = Date.now();
  let setback: Setback | undefined;
  for (const link of plan.targets) {
    setback ??= await deletion.step('unlink', groups, (array, step) => array.unlinkTarget({ ...step, link }));
  }
  for (const snapshot of plan.snapshots) setback ??= await terminate(snapshot);
  if (origin && !setback) {
    setback = await deletion.step(
      'unlink',
      groups,
      (array, step) => array.unlinkFromSource({ ...step, link: origin }),
      origin.symforce ? 'copy' : undefined,
    );
    // A site can forbid symforce, and the delete then waits like any other.
    memory.symforceRefused = origin.symforce && setback?.kind === 'held' && setback.blocker.code === 'write-refused';
    if (memory.symforceRefused) memory.perhapsLost = undefined;
  }
  if (memory.cloneSnapshot) setback ??= await terminate(memory.cloneSnapshot);
  if (!setback) memory.cloneSnapshot = undefined;
  if (groups.length > 0) setback ??= await leaveGroups(deletion, groups);
  if (!setback && mustAskBeforeErasing(deletion, started)) {
    const blocker = await objection(deletion, [deletion.target.array]);
    setback = blocker && { kind: 'held', blocker };
  }
  if (plan.freesFirst || memory.mustFree) setback ??= await deallocate(deletion);
  setback ??= await deletion.step('delete', [], (array, step) => array.deleteVolume(step), 'device');
  // A cancellation that comes too late must not claim that the device stays behind.
  return (
    setback ??
    CancellationScope.nonCancellable(() => deletion.step('confirm', [], (array, step) => array.confirmDeleted(step)))
  );
}

function leaveGroups(deletion: Deletion, groups: string[]): Promise<Setback | undefined> {
  return deletion.step('leave storage groups', groups, (array, step) => array.leaveStorageGroups(step));
}

async function deallocate(deletion: Deletion): Promise<Setback | undefined> {
  const { target } = deletion;
  const setback = await deletion.step('deallocate', [], (array, step) => array.deallocateVolume(step), 'data');
  if (setback) return setback;
  const result = await deletion.wait('deallocate', 'waiting', blockers.deallocating(target.device), (array, wait) =>
    array.waitForDeallocation({ ...wait, target }),
  );
  return result === 'over' ? undefined : { kind: 'changed' };
}

async function recover(deletion: Deletion, setback: Setback): Promise<Ending | undefined> {
  const { memory } = deletion;
  if (setback.kind === 'gone') return gone(deletion, setback.message);
  const blocker = setback.kind === 'held' ? setback.blocker : blockers.unsettled();
  memory.mustFree ||= /free of all allocations/i.test(blocker.message);
  // The next inspection says what changed, or parks on a blocker that a read can watch.
  const lookAgain = setback.kind === 'changed' || ['array-paused', 'unisphere-login'].includes(blocker.code);
  if (!lookAgain || ++memory.changes % 3 === 0) await deletion.backOff(blocker);
  return undefined;
}

function spare({ memory, leftBehind }: Deletion, blocker: Blocker): Ending {
  const message = memory.begun ? `${blocker.message}; ${leftBehind}` : blocker.message;
  return { state: 'refused', blocker: { ...blocker, message } };
}

/** A delete that Cinder has forgotten, or that is half done, must not end with the device left behind unseen. */
async function refuse(deletion: Deletion, blocker: Blocker, park: () => Promise<void>): Promise<Ending | undefined> {
  const { input, memory } = deletion;
  if (input.dryRun || (input.cinderCheck !== 'hook' && !memory.begun)) return { state: 'refused', blocker };
  await park();
  return undefined;
}

function deleted({ target }: Deletion): Ending {
  return { state: 'done', outcome: 'deleted', message: `device ${target.device} is gone from array ${target.array}` };
}

function gone(deletion: Deletion, message: string): Ending {
  // The reply to the delete may have been lost.
  const ours = ['delete', 'confirm'].includes(deletion.memory.entry.step);
  deletion.memory.lost = 'device';
  return { state: 'done', outcome: ours ? 'deleted' : 'already-gone', message };
}

function foretell(deletion: Deletion, found: Exclude<ArrayInspection, { kind: 'gone' }>): Ending {
  const { place } = found;
  if (!place && 'blocker' in found) return { state: 'refused', blocker: found.blocker };
  const what = `device ${place?.device} of array ${deletion.target.array} (${place?.gigabytes} GB)`;
  if (found.kind !== 'ready')
    return { state: 'done', outcome: 'would-wait', message: `${what}: ${found.blocker.message}` };
  const { targets, snapshots, origin, cloneSnapshot, groups, freesFirst } = found.plan;
  const actions = [
    ...targets.map(({ target }) => `unlink its target ${target}`),
    ...(origin ? [`unlink it from ${origin.source}${origin.symforce ? ' with symforce' : ''}`] : []),
    ...[...snapshots, ...(cloneSnapshot ? [cloneSnapshot] : [])].map(({ name }) => `terminate ${name}`),
    ...groups.map((group) => `leave ${group}`),
    ...(freesFirst ? ['deallocate'] : []),
    'delete',
  ];
  return { state: 'done', outcome: 'would-delete', message: `${what}: ${actions.join(', ')}` };
}
