// What retry, force and cancel share: choosing workflows, and acting on each.
import { type Client, WorkflowNotFoundError } from '@temporalio/client';
import pLimit from 'p-limit';
import { loadSettings } from '../config/settings.ts';
import { InputError } from '../util/errors.ts';
import { note } from '../util/terminal.ts';
import { CALLS_AT_ONCE, withClient } from '../work/connection.ts';
import { controlIsAbsent, NO_CONTROL } from '../work/control-presence.ts';
import { canonicalName, type FoundWork, findWork } from '../work/find-work.ts';
import { requireKnownHost } from '../work/known-hosts.ts';
import { fullName } from '../work/short-ids.ts';
import { type CommonOptions, operator } from './options.ts';
import { EXIT, type ExitCode, print } from './output.ts';

export interface SelectOptions extends CommonOptions {
  all?: boolean;
  dryRun?: boolean;
}

/** What each action is called once Temporal has stored it, until a worker carries it out. */
const PENDING = {
  retried: 'retrying',
  resumed: 'resuming',
  forced: 'forcing',
  cancelled: 'cancelling',
  repeated: 'repeating',
} as const;

export interface WorkAction {
  workflowId: string;
  action: keyof typeof PENDING | (typeof PENDING)[keyof typeof PENDING] | 'ended';
  /** What this means for the devices. */
  note?: string;
}

export async function withSelection<T>(
  what: string | undefined,
  options: SelectOptions,
  act: (client: Client, works: FoundWork[]) => Promise<T>,
): Promise<T> {
  const narrowed = what !== undefined || options.host !== undefined;
  if (!narrowed && !options.all) throw new InputError('name the work, or give --host NAME, or give --all');
  if (narrowed && options.all) throw new InputError('name the work, or give --host NAME, or give --all alone');
  if (what !== undefined) canonicalName(what);
  const settings = loadSettings(options);
  const host = options.host === undefined ? undefined : settings.DEFAULT.host;
  const select = async (client: Client): Promise<T> => {
    const name = what === undefined ? undefined : await fullName(client, what, host);
    const works = await findWork(client, { what: name, host, openOnly: name === undefined });
    if (host !== undefined && works.length === 0) await requireKnownHost(client, host);
    if (name !== undefined && works.length === 0) throw new InputError(`no work matches ${name}`);
    return act(client, works);
  };
  return withClient(settings, select, operator().by);
}

/** Under `--dry-run`, gives the plans without performing them. */
export function performAll<Plan extends WorkAction>(
  plans: Plan[],
  options: SelectOptions,
  perform: (plan: Plan) => Promise<unknown>,
): Promise<WorkAction[]> {
  return pLimit(CALLS_AT_ONCE).map(plans, async (plan): Promise<WorkAction> => {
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

/** Temporal only stores a signal. This checks that a control worker is there to act on it, and prints the outcome. */
export async function confirmSignals(
  client: Client,
  options: SelectOptions,
  actions: WorkAction[],
  whenNone: string,
): Promise<ExitCode> {
  const sent = options.dryRun ? undefined : actions.findLast(({ action }) => action !== 'ended');
  if (!sent || !(await controlIsAbsent(client, sent.workflowId))) return printActions(options, actions, whenNone);
  return printActions(options, actions.map(asPending), whenNone, `it is stored, but ${NO_CONTROL}`);
}

export function asPending<Plan extends WorkAction>(plan: Plan): Omit<Plan, 'action'> & WorkAction {
  const pendingNames: Partial<Record<WorkAction['action'], WorkAction['action']>> = PENDING;
  return { ...plan, action: pendingNames[plan.action] ?? plan.action };
}

/** Gives the exit code. */
export function printActions(
  options: SelectOptions,
  actions: WorkAction[],
  whenNone: string,
  warning?: string,
): ExitCode {
  const lines: string[] = [];
  for (const each of actions) {
    lines.push(`${options.dryRun ? 'would be ' : ''}${each.action}: ${each.workflowId}`);
    for (const line of each.note?.split('\n') ?? []) lines.push(`  ${line}`);
  }
  print(options, { dryRun: Boolean(options.dryRun), workflows: actions, warning }, lines.join('\n') || whenNone);
  if (warning) note(`unmoor: ${warning}`);
  const pending = actions.some(({ action }) => Object.values(PENDING).some((name) => name === action));
  return pending ? EXIT.waiting : EXIT.done;
}
