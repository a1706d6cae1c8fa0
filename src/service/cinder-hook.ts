// Decides what the Cinder hook does with a delete. Every answer comes in bounded time; `pending` means "ask again".
import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, WorkflowNotFoundError } from '@temporalio/client';
import { z } from 'zod';
import { type DeleteInput, deleteRequest } from '../../workflows/delete-request.ts';
import { arraySerial } from '../config/array-names.ts';
import { messageOf, RefusedError, UnavailableError } from '../errors.ts';
import { requestId, uuid } from '../names.ts';
import { parseProviderLocation, parseSnapshotLocation } from '../openstack/provider-location.ts';
import { explain } from '../report.ts';
import { type ArrayChecks, arrayChecks, type Verdict } from './array-checks.ts';
import { listQueue } from './array-queue.ts';
import { arraysOf } from './arrays.ts';
import type { RoleContext } from './role.ts';
import { describeWork, submit } from './work.ts';

const LONGEST_PAUSE_MS = 2000;
/** Temporal's listings trail its starts by less than this. */
const LISTING_LAG_MS = 60_000;

const common = z.object({
  format: z.literal(1),
  array: arraySerial,
  providerLocation: z.string().max(4096).nullish(),
  /** These two only label the work, so an odd one is dropped. */
  requestId: requestId.optional().catch(undefined),
  user: z.string().max(200).optional().catch(undefined),
  waitedSeconds: z.number().nonnegative().default(0),
});
const deleteVolume = common.extend({
  action: z.literal('delete-volume'),
  volumeId: uuid,
  nameId: uuid.nullish(),
  status: z.string().nullish(),
  /** Set once a `pending` answer has named it. */
  workflowId: z.string().nullish(),
});
const releaseSnapshot = common.extend({
  action: z.literal('release-snapshot'),
  /** Its volume is being deleted with it. */
  cascade: z.boolean().default(false),
});
export const cinderHookRequest = z.discriminatedUnion('action', [deleteVolume, releaseSnapshot]);

export interface HookReply {
  /** `stock` leaves it to Cinder's own driver. */
  outcome: 'done' | 'stock' | 'busy' | 'pending';
  message: string;
  workflowId?: string;
}

export class CinderHook {
  readonly #context: RoleContext;
  readonly #client: Client;
  readonly #checks: ArrayChecks;
  /** The workflow ids of deletes too new to be listed, by `array:device`. */
  readonly #recent = new Map<string, string>();

  constructor(context: RoleContext, client: Client) {
    this.#context = context;
    this.#client = client;
    this.#checks = arrayChecks(context);
  }

  async handle(request: z.infer<typeof cinderHookRequest>): Promise<HookReply> {
    const reply = await (request.action === 'delete-volume' ? this.#delete(request) : this.#releaseSnapshot(request));
    if (reply.outcome === 'pending') await sleep(Math.min(100 + request.waitedSeconds * 100, LONGEST_PAUSE_MS));
    return reply;
  }

  async #delete(request: z.infer<typeof deleteVolume>): Promise<HookReply> {
    const { array, volumeId, providerLocation, user } = request;
    // A device may be named for such a volume, but as after a failed "manage", its data is not Cinder's to erase.
    if (!providerLocation?.trim()) return { outcome: 'done', message: 'it never had a device' };
    const { device, array: recorded = array } = parseProviderLocation(providerLocation);
    if (recorded !== array) return { outcome: 'stock', message: `it was made on array ${recorded}, not ${array}` };
    const target = { volumeId, nameId: request.nameId ?? undefined, array, device };
    const origin = { by: user ? `Cinder, for user ${user}` : 'Cinder', requestId: request.requestId };
    const input: DeleteInput = { format: 1, ...target, cinderCheck: 'hook', origin };
    const work = deleteRequest(input);
    const { workflowId } = work;
    if (request.workflowId === workflowId) return this.#progress(workflowId);

    // Throws if this worker could never carry the delete out.
    arraysOf(this.#context.settings).select(array);
    const [open, check] = await Promise.all([this.#isOpen(workflowId), this.#precheck(target)]);
    if (!open) {
      if (check.verdict === 'gone') return { outcome: 'done', message: `device ${device} is already gone` };
      if (check.verdict === 'replicated') return { outcome: 'stock', message: `device ${device} is replicated` };
      if (check.verdict === 'refused') throw new RefusedError(`${check.blocker.message}. Next: ${check.blocker.next}`);
      await this.#temporal(() => submit(this.#client, work));
      this.#recent.set(`${array}:${device}`, workflowId);
      setTimeout(() => this.#recent.delete(`${array}:${device}`), LISTING_LAG_MS).unref();
    }
    // Cinder also clears up after a failed create, and may then make a new device under the same name.
    const final = (request.status ?? 'deleting') === 'deleting';
    const outcome = final && !this.#context.settings.cinder_hook.wait ? 'done' : 'pending';
    return { outcome, workflowId, message: `its delete is queued as ${workflowId}` };
  }

  /** An array that is slow or down must not fail the delete: the workflow makes the same checks, and parks. */
  async #precheck(target: Parameters<ArrayChecks['precheck']>[0]): Promise<Verdict> {
    const { settings, log } = this.#context;
    const accept: Verdict = { verdict: 'accept' };
    const checked = this.#checks.precheck(target).catch((error: unknown) => {
      log.warn({ volumeId: target.volumeId, error: messageOf(error) }, 'the delete is checked only by its workflow');
      return accept;
    });
    return Promise.race([checked, sleep(settings.cinder_hook.check_timeout, accept, { ref: false })]);
  }

  async #progress(workflowId: string): Promise<HookReply> {
    const [item] = (await this.#temporal(() => describeWork(this.#client, workflowId))).items;
    if (!item || 'step' in item) return { outcome: 'pending', workflowId, message: `${workflowId} is open` };
    if (item.state !== 'done') throw new RefusedError(`${workflowId} ended ${item.state}: ${explain(item)}`);
    return { outcome: 'done', workflowId, message: item.message };
  }

  async #releaseSnapshot(request: z.infer<typeof releaseSnapshot>): Promise<HookReply> {
    const { array, providerLocation, cascade, waitedSeconds } = request;
    // Without a source, it is a legacy snapshot or was never made.
    const location = providerLocation?.includes('source_id') && parseSnapshotLocation(providerLocation);
    const targets = location
      ? await this.#checks.linkedTargets({ array, device: location.source, snapshotName: location.snapshotName })
      : [];
    const [queued] = targets.length > 0 ? await this.#queuedDeletes(array, targets) : [];
    if (!queued) return { outcome: 'stock', message: 'no queued volume is linked to it' };
    // Cinder ignores a busy snapshot in a cascade, and would then fail on its volume.
    const patient = cascade || waitedSeconds * 1000 < this.#context.settings.cinder_hook.snapshot_wait;
    return { outcome: patient ? 'pending' : 'busy', message: `it is still linked to the volume of ${queued}` };
  }

  async #queuedDeletes(array: string, devices: string[]): Promise<string[]> {
    for (const workflowId of devices.flatMap((device) => this.#recent.get(`${array}:${device}`) ?? [])) {
      if (await this.#isOpen(workflowId)) return [workflowId];
    }
    const queue = await this.#temporal(() => listQueue(this.#client, { array }));
    return queue.filter(({ device }) => device && devices.includes(device)).map(({ workflowId }) => workflowId);
  }

  #isOpen(workflowId: string): Promise<boolean> {
    return this.#temporal(async () => {
      try {
        return (await this.#client.workflow.getHandle(workflowId).describe()).status.name === 'RUNNING';
      } catch (error) {
        if (error instanceof WorkflowNotFoundError) return false;
        throw error;
      }
    });
  }

  /** Tries `call`, which must be safe to repeat, until `accept_timeout` has passed. */
  async #temporal<T>(call: () => Promise<T>): Promise<T> {
    const { cinder_hook: hook, temporal } = this.#context.settings;
    const deadline = Date.now() + hook.accept_timeout;
    for (;;) {
      try {
        return await this.#client.withDeadline(deadline, call);
      } catch (error) {
        if (Date.now() + 250 < deadline) await sleep(250);
        else throw new UnavailableError(`Temporal at ${temporal.address.address} did not answer: ${messageOf(error)}`);
      }
    }
  }
}
