// The steps of a delete, as activities.
import { Context } from '@temporalio/activity';
import { type ZodType, z } from 'zod';
import type { ArrayBlocker } from '../../src/contract/array-blockers.ts';
import type { Logger } from '../../src/util/log.ts';
import type { VmaxArray } from '../../src/vmax/array.ts';
import type { ArrayStep, StepResult } from '../../src/vmax/delete/guard.ts';
import * as teardown from '../../src/vmax/delete/teardown.ts';
import { ArrayFault } from '../../src/vmax/unisphere/fault.ts';
import { activity } from '../context.ts';
import type { ArrayAccess } from './access.ts';
import * as inputs from './inputs.ts';
import { askCinder, type Inspection, inspectDelete, search } from './inspection.ts';

const QUICK_TRIES = 4;

export type ArrayHeld = { kind: 'held'; blocker: ArrayBlocker };
export type ArrayOutcome = StepResult | ArrayHeld;

/** `insist` is set after an operator's signal, and lets a rejected login be tried again sooner. */
const inspection = inputs.base.extend({ question: inputs.question, insist: z.boolean() });
const unlinkTarget = inputs.step.extend({ link: inputs.link });
const unlinkFromSource = inputs.step.extend({ link: inputs.link.extend({ symforce: z.boolean() }) });
const terminateSnapshot = inputs.step.extend({ snapshot: inputs.snapshot });

type StepActivity<Schema = typeof inputs.step> = (input: z.infer<Schema>) => Promise<ArrayOutcome>;

export interface ArrayActivities {
  inspectVolume(input: z.infer<typeof inspection>): Promise<Inspection>;
  unlinkTarget: StepActivity<typeof unlinkTarget>;
  unlinkFromSource: StepActivity<typeof unlinkFromSource>;
  terminateSnapshot: StepActivity<typeof terminateSnapshot>;
  leaveStorageGroups: StepActivity;
  deallocateVolume: StepActivity;
  deleteVolume: StepActivity;
  confirmDeleted: StepActivity;
}

/** Temporal retries a transient fault a few times. After that, and for any other fault, the delete is blocked. */
function held(error: unknown): ArrayHeld {
  if (!(error instanceof ArrayFault) || (error.passing && Context.current().info.attempt < QUICK_TRIES)) throw error;
  return { kind: 'held', blocker: error.blocker };
}

export function arrayActivities(log: Logger, access: ArrayAccess): ArrayActivities {
  const step = <Input extends inputs.ArrayStepInput>(
    schema: ZodType<Input>,
    act: (array: VmaxArray, step: ArrayStep, input: Input) => Promise<StepResult>,
  ): ((input: Input) => Promise<ArrayOutcome>) =>
    activity(log, schema, (input, { audit, signal }) => {
      const { target, groups, grounds } = input;
      const ask: ArrayStep['askCinder'] = async () => grounds && askCinder(access, target, grounds);
      const mayWrite = async (): Promise<void> => {
        await access.requireRunning(target.array, 1);
        signal.throwIfAborted();
      };
      return access
        .open(target.array)
        .then((array) => act(array, { target, groups, audit, askCinder: ask, mayWrite }, input))
        .catch(held);
    });

  return {
    inspectVolume: activity(log, inspection, async ({ question, grounds, insist: retryLogin }) => {
      const own = access.ownSerials().filter((serial) => (question.array ?? serial) === serial);
      if (retryLogin) {
        for (const serial of own) access.arrays.select(serial)[0].failover.retryLoginSoon();
      }
      if (grounds) return inspectDelete(access, question, grounds, 'inspection', held);
      return { ...(await search(access, question, 'inspection').catch(held)), arrays: own };
    }),
    unlinkTarget: step(unlinkTarget, (array, step, { link }) => teardown.unlinkTarget(array, step, link)),
    unlinkFromSource: step(unlinkFromSource, (array, step, { link }) =>
      teardown.unlinkFromSource(array, step, link, Context.current().info.attempt === 1),
    ),
    terminateSnapshot: step(terminateSnapshot, (array, step, { snapshot }) =>
      teardown.terminateSnapshot(array, step, snapshot),
    ),
    leaveStorageGroups: step(inputs.step, teardown.leaveGroups),
    deallocateVolume: step(inputs.step, teardown.deallocate),
    deleteVolume: step(inputs.step, teardown.deleteDevice),
    confirmDeleted: step(inputs.step, (array, { target }) => teardown.confirmGone(array, target)),
  };
}
