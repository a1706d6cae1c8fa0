import type { ZodObject } from 'zod';
import type { repairFinding } from '../../workflows/audit/repair.ts';
import { loadSettings } from '../config/settings.ts';
import { literal } from '../contract/markdown.ts';
import { ATTRIBUTES, CONTROL_QUEUE } from '../contract/messages.ts';
import { REPAIRS, type RepairInput } from '../contract/repair.ts';
import { InputError, UnavailableError, validate } from '../util/errors.ts';
import { answerOf } from '../work/answer.ts';
import { servedArrays } from '../work/array-directory.ts';
import { withClient } from '../work/connection.ts';
import { requireCurrentControl } from '../work/fleet.ts';
import { exitOf, formatItems } from './follow.ts';
import { type CommonOptions, operator } from './options.ts';
import { type ExitCode, print } from './output.ts';

const FLAGS = {
  array: '--array',
  device: '--device',
  host: '--host',
  asOf: '--as-of',
  skipCinderCheck: '--skip-cinder-check',
};

type RepairOptions = CommonOptions & { dryRun?: boolean } & { [Name in keyof typeof FLAGS]?: unknown };

export async function run(kind: string, volumeId: string, options: RepairOptions): Promise<ExitCode> {
  const input = inputOf(kind, volumeId, options);
  const { format: _, origin: __, dryRun, ...terms } = input;
  const workflowId = [dryRun ? 'plan-repair' : 'repair', ...Object.values(terms)].filter(Boolean).join(':');
  const ending = await withClient(loadSettings(options), async (client) => {
    await requireCurrentControl(client);
    if ('array' in input && !(await servedArrays(client)).includes(input.array)) {
      throw new UnavailableError(`no running control worker has array ${input.array} in its cinder.conf`);
    }
    const handle = await client.workflow.start<typeof repairFinding>('repairFinding', {
      workflowId,
      workflowIdConflictPolicy: 'USE_EXISTING',
      taskQueue: CONTROL_QUEUE,
      args: [input],
      staticSummary: `${dryRun ? 'Plan the repair of' : 'Repair'} ${input.kind} of volume ${literal(input.volumeId)}`,
      typedSearchAttributes: [{ key: ATTRIBUTES.volume, value: [input.volumeId] }],
      // `unmoor status` does not list a repair, so one that no worker takes must not run much later.
      workflowExecutionTimeout: '1h',
    });
    return answerOf(client, handle);
  });
  const item = { subject: input.volumeId, ...ending };
  print(options, { state: item.state, workflowId, items: [item] }, formatItems([item]));
  return exitOf(item);
}

function inputOf(kind: string, volumeId: string, options: RepairOptions): RepairInput {
  const schema = Object.entries(REPAIRS).find(([name]) => name === kind)?.[1];
  if (!schema) {
    const kinds = Object.keys(REPAIRS).join(', ');
    throw new InputError(`KIND must be one of ${kinds}. For any other finding, unmoor audit prints the command.`);
  }
  const shape: ZodObject['shape'] = schema.shape;
  validate(schema.shape.volumeId, volumeId, 'VOLUME_ID');
  for (const [name, flag] of Object.entries(FLAGS)) {
    const value: unknown = Reflect.get(options, name);
    const field = shape[name];
    if (!field && value !== undefined) throw new InputError(`${kind} takes no ${flag}`);
    if (field && value === undefined && !field.safeParse(value).success) throw new InputError(`${kind} needs ${flag}`);
    if (field) validate(field, value, flag);
  }
  return schema.parse({ ...options, format: 1, origin: operator(), kind, volumeId });
}
