// What retry, force and cancel share: choosing workflows, and acting on each.
import { Client, WorkflowNotFoundError } from '@temporalio/client';
import pLimit from 'p-limit';
import { loadSettings } from '../config/settings.ts';
import { InputError } from '../errors.ts';
import { withClient } from '../service/connection.ts';
import { canonicalName, type FoundWork, findWork } from '../service/find-work.ts';
import { type CommonOptions, operator } from './options.ts';
import { print } from './output.ts';

export interface SelectOptions extends CommonOptions {
  all?: boolean;
  dryRun?: boolean;
}

export interface Action {
  workflowId: string;
  action: 'retried' | 'resumed' | 'forced' | 'cancelled' | 'cancelling' | 'ended';
  /** What this means for the devices. */
  note?: string;
}

export async function withSelection<T>(
  what: string | undefined,
  options: SelectOptions,
  act: (client: Client, works: FoundWork[]) => Promise<T>,
): Promise<T> {
  if ([what !== undefined || options.host !== undefined, options.all].filter(Boolean).length !== 1) {
    throw new InputError('name the work, or give --host NAME, or give --all alone');
  }
  const name = what === undefined ? undefined : canonicalName(what);
  return withClient(loadSettings(options), async ({ connection, options: { namespace } }) => {
    // The history then says who sent the signal or the cancellation.
    const client = new Client({ connection, namespace, identity: operator().by });
    const works = await findWork(client, { what: name, host: options.host });
    if (name !== undefined && works.length === 0) throw new InputError(`no work matches ${name}`);
    return act(client, works);
  });
}

/** Under `--dry-run`, gives the plans without performing them. */
export function performAll<Plan extends Action>(
  plans: Plan[],
  options: SelectOptions,
  perform: (plan: Plan) => Promise<unknown>,
): Promise<Action[]> {
  return pLimit(16).map(plans, async (plan): Promise<Action> => {
    const { workflowId, action, note } = plan;
    try {
      if (!options.dryRun) await perform(plan);
      return { workflowId, action, note };
    } catch (error) {
      if (error instanceof WorkflowNotFoundError) return { workflowId, action: 'ended', note: 'It had just ended.' };
      throw error;
    }
  });
}

export function printActions(options: SelectOptions, actions: Action[], whenNone: string): void {
  const lines = actions.map(
    ({ workflowId, action, note }) =>
      `${options.dryRun ? 'would be ' : ''}${action}: ${workflowId}${note ? `\n  ${note}` : ''}`,
  );
  print(options, { dryRun: Boolean(options.dryRun), workflows: actions }, lines.join('\n') || whenNone);
}
