// The hook's requests on disk: those the hook spooled for an absent worker, and those the worker has not seen end.
import { join } from 'node:path';
import { z } from 'zod';
import type { Settings } from '../config/settings.ts';
import { type DetachInput, detachRequest } from '../contract/detach-request.ts';
import type { Outcome, Task } from '../contract/job.ts';
import type { Blocker, Item } from '../contract/report.ts';
import type { RunbookStep, StepTime } from '../host/detach/detach-steps.ts';
import { SharedDir } from '../host/state/shared-dir.ts';
import { codeOf, messageOf, validate } from '../util/errors.ts';
import { FLOWS, type Source } from './flows.ts';
import { detachMessage, toDetachInput } from './messages.ts';

export interface JournalEntry {
  format: 1;
  flow: Source;
  input: DetachInput;
  /** Set if it repeats an unfinished request, whose ticket `input` then has. `id` is the ticket that the hook sent. */
  joins?: { id: string };
  /** Temporal is known to have its workflow. */
  accepted?: boolean;
  /** The steps that the host worker ran ahead of the workflow. unmoor 0.1 kept none. */
  steps?: StepRecord[];
  /** The run of the workflow that has come for those steps. */
  runId?: string;
  /** Where the host worker's own run left each volume. */
  direct?: Item[];
  /** Temporal has the workflow that finishes Nova's operation. */
  finishing?: boolean;
  /** Its volumes' generations have been raised, so that it removes nothing more. */
  withdrawn?: boolean;
  /** unmoor 0.1 had nothing left to submit or watch. */
  closed?: boolean;
}

export interface StepRecord extends StepTime, Pick<Task, 'subject' | 'round' | 'tries'> {
  step: RunbookStep;
  outcome: Outcome;
  /** Nova was told this before the step had written the tombstone and deleted node records. */
  partial?: true;
}

export function idOf({ joins, input }: JournalEntry): string {
  return joins?.id ?? input.ticket;
}

const ticket = z.string().regex(/^[\w-]+$/);

/** Checks only the essentials, since the worker wrote the file itself. Unknown fields are kept. */
const storedEntry = z.looseObject({
  format: z.literal(1, 'it is from another version of unmoor'),
  flow: z.enum([...Object.keys(FLOWS), 'operator']),
  input: z.looseObject({
    ticket,
    volumes: z.array(z.looseObject({ addresses: z.array(z.unknown()) })),
    origin: z.looseObject({}),
  }),
  joins: z.looseObject({ id: ticket }).optional(),
  steps: z.array(z.looseObject({ outcome: z.looseObject({}) })).optional(),
});

const loaded = z.looseObject({
  nova: z.string().optional(),
  hook: z.string().optional(),
  host: z.string().optional(),
  loadedAt: z.number(),
});

export function hookSocketPath({ DEFAULT, nova_hook }: Settings): string {
  return nova_hook.socket ?? join(DEFAULT.state_dir, 'nova-hook.sock');
}

export class Journal {
  readonly #host: string;
  readonly #hookDir: SharedDir;
  readonly #spool: SharedDir;
  readonly #requests: SharedDir;

  constructor({ DEFAULT }: Settings) {
    const state = join(DEFAULT.state_dir, 'host');
    this.#host = DEFAULT.host;
    this.#hookDir = new SharedDir(state, ['nova-hook']);
    this.#spool = new SharedDir(state, ['nova-hook', 'spool']);
    this.#requests = new SharedDir(state, ['requests']).keepOpen();
  }

  prepare(hookGid?: number): void {
    this.#requests.make();
    this.#hookDir.make(hookGid);
    this.#spool.make(hookGid);
  }

  /** Without `flush` it outlives the worker but perhaps not the host, and costs no disk write while Nova waits. */
  save(entry: JournalEntry, { flush }: { flush: boolean }): void {
    this.#requests.write(`${idOf(entry)}.json`, JSON.stringify(entry), { flush });
  }

  remove(entry: JournalEntry): void {
    this.#requests.remove(`${idOf(entry)}.json`);
  }

  entries(): JournalFile[] {
    return readAll(this.#requests, (json) => {
      validate(storedEntry, json, 'journal entry');
      return json as JournalEntry;
    });
  }

  spooled(): JournalFile[] {
    return readAll(this.#spool, (json) => {
      const message = validate(detachMessage, json, 'hook request');
      return { format: 1, flow: message.flow, input: toDetachInput(this.#host, message) };
    });
  }

  /** What the hook wrote when nova-compute last loaded it. A damaged file counts as missing. */
  loaded(): z.infer<typeof loaded> | undefined {
    try {
      return loaded.parse(JSON.parse(this.#hookDir.read('loaded.json') ?? ''));
    } catch (error) {
      if (codeOf(error) === 'EACCES') throw error;
      return undefined;
    }
  }
}

export type JournalFile = { dir: SharedDir; name: string } & (
  | { entry: JournalEntry }
  | { entry?: undefined; fault: string }
);

function readAll(dir: SharedDir, toEntry: (json: unknown) => JournalEntry): JournalFile[] {
  const names = dir.list().filter((name) => name.endsWith('.json'));
  const files: JournalFile[] = [];
  for (const name of names) {
    try {
      const text = dir.read(name);
      if (text !== undefined) files.push({ dir, name, entry: toEntry(JSON.parse(text)) });
    } catch (error) {
      files.push({ dir, name, fault: error instanceof SyntaxError ? 'it is not JSON' : messageOf(error) });
    }
  }
  return files;
}

export interface LocalDetach {
  /** `spooled`: no worker has seen it. `direct`: the host worker has run it, and no workflow has come for it. */
  kind: 'spooled' | 'direct';
  flow: Source;
  instance?: string;
  requestId?: string;
  requestedAt: number;
  /** The workflow that has it, or will. */
  workflowId: string;
  items: Item[];
}

const NO_WORKER: Blocker = {
  code: 'host-worker-down',
  message: 'Nova continued without the host worker, and left this request on disk',
  next: 'Start it with "unmoor serve host"',
};

/** The detaches on this host that Temporal knows nothing or too little of, oldest first. It needs no worker. */
export function localDetaches(settings: Settings): LocalDetach[] {
  const journal = new Journal(settings);
  const detaches: LocalDetach[] = [];
  for (const { entry } of journal.spooled()) {
    if (entry) detaches.push(toLocalDetach('spooled', entry));
  }
  for (const { entry } of journal.entries()) {
    const hasWorkflow = entry?.runId !== undefined || (entry?.joins && entry.accepted);
    if (entry?.direct && !hasWorkflow) detaches.push(toLocalDetach('direct', entry));
  }
  return detaches.sort((a, b) => a.requestedAt - b.requestedAt);
}

/** Those that the host worker's own run left unfinished. Their workflows may have got further since. */
export function unfinishedDetaches(settings: Settings): (LocalDetach & { input: DetachInput })[] {
  return new Journal(settings)
    .entries()
    .flatMap(({ entry }) => (entry?.direct && !entry.withdrawn && !entry.closed ? entry : []))
    .map((entry) => ({ ...toLocalDetach('direct', entry), input: entry.input }));
}

function toLocalDetach(kind: LocalDetach['kind'], { flow, input, direct }: JournalEntry): LocalDetach {
  const { workflowId, subjects } = detachRequest(input);
  const { instance, requestedAt, origin } = input;
  const items =
    direct ?? subjects.map((subject): Item => ({ subject, state: 'blocked', step: 'starting', blocker: NO_WORKER }));
  return { kind, flow, instance, requestId: origin.requestId, requestedAt, workflowId, items };
}
