// The hook's requests on disk: those the hook spooled for an absent worker, and those the worker has not seen end.
import {
  chmodSync,
  chownSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { type DetachInput, detachRequest } from '../../../workflows/detach-request.ts';
import type { Settings } from '../../config/settings.ts';
import { codeOf, InputError, messageOf, validate } from '../../errors.ts';
import type { Item } from '../../report.ts';
import type { Flow } from './flows.ts';
import { detachMessage, toDetachInput } from './messages.ts';

export interface Entry {
  format: 1;
  flow: Flow;
  input: DetachInput;
  /** Temporal is known to have its workflow. */
  accepted?: boolean;
  /** How the host worker's own attempt ended. */
  direct?: Item[];
  /** Nothing is left to submit or watch. A direct detach stays listed for a while. */
  closed?: boolean;
}

export function hookSocketPath({ DEFAULT, nova_hook }: Settings): string {
  return nova_hook.socket ?? join(DEFAULT.state_dir, 'nova-hook.sock');
}

export class Journal {
  readonly #host: string;
  readonly #hookDir: string;
  readonly #spool: string;
  readonly #requests: string;

  constructor({ DEFAULT }: Settings) {
    this.#host = DEFAULT.host;
    this.#hookDir = join(DEFAULT.state_dir, 'host', 'nova-hook');
    this.#spool = join(this.#hookDir, 'spool');
    this.#requests = join(DEFAULT.state_dir, 'host', 'requests');
  }

  prepare(hookGid?: number): void {
    for (const dir of [this.#requests, this.#spool]) mkdirSync(dir, { recursive: true });
    if (hookGid === undefined || process.getuid?.() !== 0) return;
    for (const dir of [this.#hookDir, this.#spool]) {
      chownSync(dir, -1, hookGid);
      chmodSync(dir, 0o2770);
    }
  }

  /** Without `flush` it outlives the worker but perhaps not the host, and costs no disk write while Nova waits. */
  save(entry: Entry, { flush = true } = {}): void {
    const path = join(this.#requests, `${entry.input.ticket}.json`);
    writeFileSync(`${path}.new`, JSON.stringify(entry), { flush });
    renameSync(`${path}.new`, path);
  }

  remove({ input }: Entry): void {
    rmSync(join(this.#requests, `${input.ticket}.json`), { force: true });
  }

  entries(): Found[] {
    return readAll(this.#requests, (json) => {
      const entry = json as Entry;
      if (entry.format !== 1) throw new InputError('it is from another version of unmoor');
      return entry;
    });
  }

  spooled(): Found[] {
    return readAll(this.#spool, (json) => {
      const message = validate(detachMessage, json, 'hook request');
      return { format: 1, flow: message.flow, input: toDetachInput(this.#host, message) };
    });
  }

  /** What the hook wrote when nova-compute last loaded it. */
  loaded(): { nova: string; host: string; loadedAt: number } | undefined {
    const path = join(this.#hookDir, 'loaded.json');
    return existsSync(path) ? JSON.parse(readFileSync(path, 'utf8')) : undefined;
  }
}

export type Found = { path: string; entry: Entry } | { path: string; entry?: undefined; fault: string };

function readAll(dir: string, toEntry: (json: unknown) => Entry): Found[] {
  const names = existsSync(dir) ? readdirSync(dir).filter((name) => name.endsWith('.json')) : [];
  return names.flatMap((name): Found[] => {
    const path = join(dir, name);
    try {
      return [{ path, entry: toEntry(JSON.parse(readFileSync(path, 'utf8'))) }];
    } catch (error) {
      if (codeOf(error) === 'ENOENT') return [];
      return [{ path, fault: error instanceof SyntaxError ? 'it is not JSON' : messageOf(error) }];
    }
  });
}

export interface LocalDetach {
  /** `spooled`: no worker has seen it. `direct`: the host worker did it without Temporal. */
  kind: 'spooled' | 'direct';
  flow: Flow;
  instance?: string;
  requestId?: string;
  requestedAt: number;
  /** The workflow that has it, or will. */
  workflowId: string;
  items: Item[];
}

const NO_WORKER = {
  code: 'host-worker-down',
  message: 'Nova went on without the host worker, and left this request on disk',
  next: 'Start it with "unmoor serve host"',
};

/** The detaches on this host that Temporal knows nothing or too little of, oldest first. It needs no worker. */
export function localDetaches(settings: Settings): LocalDetach[] {
  const journal = new Journal(settings);
  const row = (kind: LocalDetach['kind'], { flow, input, direct }: Entry): LocalDetach => {
    const { workflowId, subjects } = detachRequest(input);
    const items =
      direct ?? subjects.map((subject): Item => ({ subject, state: 'blocked', step: 'starting', blocker: NO_WORKER }));
    const { instance, requestedAt, origin } = input;
    return { kind, flow, instance, requestId: origin.requestId, requestedAt, workflowId, items };
  };
  return [
    ...journal.spooled().flatMap(({ entry }) => (entry ? row('spooled', entry) : [])),
    ...journal.entries().flatMap(({ entry }) => (entry?.direct ? row('direct', entry) : [])),
  ].sort((a, b) => a.requestedAt - b.requestedAt);
}
