// Nova's operations that a blocked detach makes fail, and that must be repeated afterwards.
import { literal } from './markdown.ts';
import type { Origin } from './report.ts';
import { digest, type WorkRequest } from './request.ts';

interface Operation {
  /** As in "the ... of instance X". */
  noun: string;
  /** Further advice is a shell comment, so that the line can be pasted as it is. */
  command(instance: string, volume: string): string;
  /** What Nova calls a repeat of it, among the instance's actions. */
  actions: string[];
  /** unmoor repeats it itself. */
  automatic?: true;
}

const TABLE = {
  detach: {
    noun: 'volume detach',
    command: (instance, volume) => `openstack server remove volume ${instance} ${volume}`,
    actions: ['detach_volume'],
    automatic: true,
  },
  delete: {
    noun: 'delete',
    command: (instance) => `openstack server delete ${instance}`,
    actions: ['delete'],
    automatic: true,
  },
  rebuild: { noun: 'rebuild', command: (instance) => `openstack server rebuild ${instance}`, actions: ['rebuild'] },
  shelve: {
    noun: 'shelving',
    command: (instance) => `openstack server shelve --offload ${instance}`,
    actions: ['shelveOffload'],
  },
  resize: {
    noun: 'resize or migration',
    command: (instance) => `openstack server reboot --hard ${instance} # Then repeat the resize or migration.`,
    actions: ['resize', 'migrate'],
  },
  'revert-resize': {
    noun: 'revert of the resize',
    command: (instance) => `openstack server reboot --hard ${instance} # Then resize it back to its old flavor.`,
    actions: ['resize'],
  },
  refresh: {
    noun: 'attachment refresh',
    command: (instance, volume) =>
      `nova-manage volume_attachment refresh ${instance} ${volume} connector.json # Use the same connector file as before.`,
    actions: ['refresh_volume_attachment'],
  },
  build: { noun: 'clean-up after the failed build', command: (instance) => `unmoor rollback ${instance}`, actions: [] },
} satisfies Record<string, Operation>;

export type OperationName = keyof typeof TABLE;
export const OPERATIONS: Record<OperationName, Operation> = TABLE;
export const OPERATION_NAMES = Object.keys(TABLE) as OperationName[];

export function isOperation(name: string): name is OperationName {
  return Object.hasOwn(OPERATIONS, name);
}

/** One time that the operation failed. */
export interface Failure {
  /** Nova's request id. */
  requestId?: string;
  /** The id of the detach's workflow. */
  detach: string;
}

export interface FinishInput {
  format: 1;
  host: string;
  instance: string;
  operation: OperationName;
  /** The first volume of the detach. Only a volume detach and a refresh go by it. */
  volumeId: string;
  failure: Failure;
  origin: Origin;
}

/** Takes a Failure. The same operation has failed once more. */
export const FAILED_AGAIN_SIGNAL = 'failedAgain';

/** What the operation is listed under: its volume if it is about one, and otherwise its instance. */
export function subjectOfOperation({ operation, instance, volumeId }: FinishInput): string {
  return operation === 'detach' || operation === 'refresh' ? volumeId : instance;
}

export function finishRequest(input: FinishInput): WorkRequest {
  const { host, instance, operation } = input;
  const subject = subjectOfOperation(input);
  return {
    workflowType: 'finishNovaOperation',
    workflowId: `finish:${host}:${instance}:${digest(`${operation} ${subject}`)}`,
    input,
    summary: `Finish Nova's ${OPERATIONS[operation].noun} of ${literal(instance)}`,
    subjects: [subject],
    host,
    instance,
  };
}
