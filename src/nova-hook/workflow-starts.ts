// Gives each of the hook's requests its workflow, without ever making Nova wait for Temporal.
import { type Client, WorkflowFailedError } from '@temporalio/client';
import { FAILED_AGAIN_SIGNAL, finishRequest, isOperation } from '../contract/nova-operations.ts';
import { messageOf } from '../util/errors.ts';
import type { Logger } from '../util/log.ts';
import { submit, submitDetach } from '../work/work.ts';
import { ask } from './ask.ts';
import type { HookRequest } from './hook-request.ts';

/** Recording a detach takes CPU from those that Nova is waiting for, so it waits this long at most for a lull. */
const LATEST_MS = 1800;
const LULL_MS = 250;
const CATCH_UP_AT_ONCE = 8;

export class WorkflowStarts {
  readonly #client: Client;
  readonly #log: Logger;
  readonly #deferred = new Map<HookRequest, NodeJS.Timeout>();
  readonly #inFlight = new Map<HookRequest, Promise<void>>();
  readonly #failed = new WeakSet<HookRequest>();
  #lull: NodeJS.Timeout | undefined;

  constructor(client: Client, log: Logger) {
    this.#client = client;
    this.#log = log;
  }

  /** Call it when the host worker begins to run the request. An open workflow hears of a repeat at once. */
  defer(request: HookRequest): void {
    clearTimeout(this.#lull);
    if (request.entry.accepted) this.#stopRunIfCancelled(request);
    else if (request.entry.joins) void this.start(request);
    else if (!this.#deferred.has(request)) {
      this.#deferred.set(
        request,
        setTimeout(() => this.start(request), LATEST_MS),
      );
    }
  }

  /** Call it when the host worker has no request running any more. */
  noteLull(): void {
    clearTimeout(this.#lull);
    this.#lull = setTimeout(() => {
      for (const request of [...this.#deferred.keys()]) void this.start(request);
    }, LULL_MS);
  }

  /** Starts or joins the workflows that Temporal lacks. Never rejects: a start that fails is left in the journal. */
  start(request: HookRequest): Promise<void> {
    clearTimeout(this.#deferred.get(request));
    this.#deferred.delete(request);
    if (request.entry.accepted && !request.owesOperation) return Promise.resolve();
    const starting =
      this.#inFlight.get(request) ??
      this.#submit(request)
        .catch((error: unknown) => this.#log.error({ error: messageOf(error) }, 'cannot update the journal'))
        .finally(() => this.#inFlight.delete(request));
    this.#inFlight.set(request, starting);
    return starting;
  }

  /** Tries again the starts that have failed. While Temporal takes none, a backlog costs the host only a few calls. */
  async catchUp(requests: HookRequest[]): Promise<void> {
    const due = requests.filter((request) => !this.#deferred.has(request));
    while (due.length > 0) {
      const some = due.splice(0, CATCH_UP_AT_ONCE);
      await Promise.all(some.map((request) => this.start(request)));
      if (!some.some(({ entry, owesOperation }) => entry.accepted && !owesOperation)) return;
    }
  }

  async stop(): Promise<void> {
    clearTimeout(this.#lull);
    await Promise.all([...this.#deferred.keys()].map((request) => this.start(request)));
    await Promise.all(this.#inFlight.values());
  }

  async #submit(request: HookRequest): Promise<void> {
    const { flow, input, accepted } = request.entry;
    if (!accepted) {
      if (!(await this.#isTaken(request, () => submitDetach(this.#client, input)))) return;
      if (!request.entry.accepted) request.update({ accepted: true });
      this.#stopRunIfCancelled(request);
    }
    if (!request.owesOperation || !isOperation(flow)) return;
    const { host, instance = '', volumes, origin } = input;
    const failure = { requestId: origin.requestId, detach: request.workflowId };
    const volumeId = volumes[0]?.volumeId ?? '';
    const finish = finishRequest({ format: 1, host, instance, operation: flow, volumeId, failure, origin });
    const signal = { name: FAILED_AGAIN_SIGNAL, input: failure };
    if (await this.#isTaken(request, () => submit(this.#client, finish, signal))) request.update({ finishing: true });
  }

  async #isTaken(request: HookRequest, start: () => Promise<unknown>): Promise<boolean> {
    const { flow, input } = request.entry;
    try {
      await ask(this.#client, start);
      return true;
    } catch (error) {
      const about = { flow, instance: input.instance, requestId: input.origin.requestId, error: messageOf(error) };
      if (!this.#failed.has(request)) this.#log.warn(about, 'Temporal did not take a workflow, so it is started later');
      this.#failed.add(request);
      request.makeDurable();
      return false;
    }
  }

  /** An operator who cancels or terminates the workflow stops the host worker's own run with it. */
  #stopRunIfCancelled(request: HookRequest): void {
    const { running, workflowId } = request;
    if (!running || running.signal.aborted) return;
    const client = this.#client;
    client
      .withAbortSignal(running.signal, () => client.workflow.getHandle(workflowId).result())
      .catch((error: unknown) => {
        if (error instanceof WorkflowFailedError) request.cancel();
      });
  }
}
