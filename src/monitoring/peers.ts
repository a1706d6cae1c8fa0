// A control and a host worker on one machine may be given one monitoring address. Whichever holds it answers for both,
// and asks the other through a Unix socket.
import { once } from 'node:events';
import { existsSync, mkdirSync, rmSync } from 'node:fs';
import { createServer, get, type RequestListener } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { runtimeDir } from '../config/settings.ts';
import type { Endpoint } from '../config/values.ts';
import type { RoleContext } from '../daemon/service.ts';
import { codeOf } from '../util/errors.ts';
import { isListening } from '../util/ports.ts';

const WORKER_ROLES = ['control', 'host'];
/** Over the time that a peer allows its own sources, and under Prometheus's default scrape timeout. */
const ANSWER_WITHIN_MS = 8000;

/** One process's share of an answer. */
export interface WorkerReading {
  roles: string[];
  problems: string[];
  /** In prom-client's JSON form. */
  metrics: object[];
}

export class Peers {
  readonly #context: RoleContext;
  readonly #port: number;
  readonly #own: string[];
  readonly #others: string[];

  constructor(context: RoleContext, { port }: Endpoint, roles: string[]) {
    this.#context = context;
    this.#port = port;
    this.#own = WORKER_ROLES.filter((role) => roles.includes(role));
    this.#others = WORKER_ROLES.filter((role) => !roles.includes(role));
  }

  /**
   * Offers this process's readings, unless another does for its role. The sockets are never removed: one that no longer
   * answers is how a worker that has stopped is noticed.
   */
  async join(listener: RequestListener): Promise<boolean> {
    const { settings, log } = this.#context;
    try {
      mkdirSync(runtimeDir(settings), { recursive: true });
      for (const path of this.#own.map((role) => this.#socket(role))) {
        if (await isListening({ path })) return false;
        rmSync(path, { force: true });
        await once(createServer(listener).unref().listen(path), 'listening');
      }
      return true;
    } catch (error) {
      log.warn({ dir: runtimeDir(settings), error: codeOf(error) }, 'cannot share the monitoring address');
      return false;
    }
  }

  async anyRunning(): Promise<boolean> {
    const answers = await Promise.all(this.#others.map((role) => isListening({ path: this.#socket(role) })));
    return answers.includes(true);
  }

  /** The readings of the other workers that have used this address. */
  ask(path: string): Promise<WorkerReading[]> {
    const known = this.#others.filter((role) => existsSync(this.#socket(role)));
    return Promise.all(known.map((role) => this.#askOne(role, path)));
  }

  async #askOne(role: string, path: string): Promise<WorkerReading> {
    const socketPath = this.#socket(role);
    try {
      const request = get({ socketPath, path, agent: false, signal: AbortSignal.timeout(ANSWER_WITHIN_MS) });
      const [response] = await once(request, 'response');
      request.on('error', () => undefined);
      return (await json(response)) as WorkerReading;
    } catch {
      const problem = `the ${role} worker does not answer. If it is gone for good, remove ${socketPath}`;
      return { roles: [role], problems: [problem], metrics: [] };
    }
  }

  #socket(role: string): string {
    return join(runtimeDir(this.#context.settings), `monitoring-${this.#port}-${role}.sock`);
  }
}
