// Decides what the Cinder hook does with a delete. Each answer, and each run of `pending` answers, has a time limit.
import { setTimeout as sleep } from 'node:timers/promises';
import { formatDuration } from '../config/values.ts';
import { type DeleteInput, deleteRequest } from '../contract/delete-request.ts';
import { explain, isOpen } from '../contract/report.ts';
import type { RoleContext } from '../daemon/service.ts';
import { cloudOf } from '../openstack/cloud-source.ts';
import { parseProviderLocation, parseSnapshotLocation } from '../openstack/provider-location.ts';
import { LATE, within } from '../util/deadline.ts';
import { messageOf, RefusedError, UnavailableError } from '../util/errors.ts';
import type { Target } from '../vmax/delete/identity.ts';
import { ArrayFault } from '../vmax/unisphere/fault.ts';
import type { DeleteVolume, HookReply, ReleaseSnapshot } from './messages.ts';
import { type ArrayChecks, isOutage, type PrecheckVerdict } from './precheck.ts';
import type { HookQueue } from './queue.ts';

const MAX_PAUSE_MS = 2000;

type Precheck = PrecheckVerdict | { verdict: 'unable'; reason: string };

/** Leaves the delete to Cinder's stock driver. */
const stock = (message: string): HookReply => ({ outcome: 'stock', message });

const maxWaitPassed = (ms: number): string => `max_wait has passed (${formatDuration(ms)})`;

export class CinderHook {
  readonly #context: RoleContext;
  readonly #queue: HookQueue;
  readonly #checks: ArrayChecks;

  constructor(context: RoleContext, queue: HookQueue, checks: ArrayChecks) {
    this.#context = context;
    this.#queue = queue;
    this.#checks = checks;
  }

  async handle(request: DeleteVolume | ReleaseSnapshot): Promise<HookReply> {
    const deciding = request.action === 'delete-volume' ? this.#delete(request) : this.#releaseSnapshot(request);
    const reply = await deciding.catch((error: unknown) => {
      if (!(error instanceof UnavailableError || error instanceof ArrayFault)) throw error;
      this.#context.log.warn({ action: request.action, error: error.message }, "left to Cinder's own code");
      return stock(error.message);
    });
    if (reply.outcome === 'pending') await sleep(Math.min(100 + request.waitedSeconds * 100, MAX_PAUSE_MS));
    return reply;
  }

  async #delete(request: DeleteVolume): Promise<HookReply> {
    const { array, volumeId, providerLocation, user } = request;
    // A device may be named for such a volume, but as after a failed "manage", its data is not Cinder's to erase.
    if (!providerLocation?.trim()) return { outcome: 'done', message: 'it never had a device' };
    const { device, array: recorded = array } = parseProviderLocation(providerLocation);
    if (recorded !== array) return stock(`it was made on array ${recorded}, not ${array}`);

    const status = request.status ?? 'deleting';
    const fate = fateOfRecord(status, request.temporary);
    const target = { volumeId, nameId: request.nameId ?? undefined, array, device };
    const origin = { by: user ? `Cinder, for user ${user}` : 'Cinder', requestId: request.requestId };
    // Cinder shows a group's members as `deleted` for a moment before it drops them.
    const hookStatus = fate === 'temporary' ? status : 'deleted';
    const input: DeleteInput = { format: 1, ...target, cinderCheck: 'hook', hookStatus, origin };
    const work = deleteRequest(input);
    const { workflowId } = work;
    // The hook is polling a delete that it has queued already.
    if (request.workflowId === workflowId) {
      return fate === 'given-up' ? this.#progress(workflowId, request) : this.#withdraw(workflowId, status);
    }
    if (fate === 'kept') return stock(`it is ${status}, and Cinder keeps its record`);

    const [alreadyQueued, check] = await Promise.all([this.#queue.isOpen(workflowId), this.#precheck(target)]);
    if (!alreadyQueued) {
      if (check.verdict === 'gone') return { outcome: 'done', message: `device ${device} is already gone` };
      if (check.verdict === 'replicated') return stock(`device ${device} is replicated`);
      // Once Cinder has forgotten it, nothing tells such a device from one that was unmanaged to keep its data.
      if (check.verdict === 'bare-name') return stock(`device ${device} is named as before Pike`);
      if (check.verdict === 'unable') return stock(check.reason);
      if (check.verdict === 'refused') throw new RefusedError(`${check.blocker.message}. Next: ${check.blocker.next}`);
      await this.#queue.add(work, device, request.expiresAt);
    }
    // A temporary volume's workflow waits for the record to go, so Cinder must not wait for the workflow.
    const waits = fate === 'given-up' && this.#context.settings.cinder_hook.wait;
    return { outcome: waits ? 'pending' : 'done', workflowId, message: `its delete is queued as ${workflowId}` };
  }

  /** An array that is slow or down must not fail the delete: the workflow makes the same checks, and blocks. */
  async #precheck(target: Target): Promise<Precheck> {
    const { settings, log } = this.#context;
    const accept: Precheck = { verdict: 'accept' };
    const checked = this.#checks.precheck(target).catch((error: unknown): Precheck => {
      if (!isOutage(error)) return { verdict: 'unable', reason: messageOf(error) };
      log.warn({ volumeId: target.volumeId, error: error.message }, 'the delete is checked only by its workflow');
      return accept;
    });
    const result = await within(settings.cinder_hook.check_timeout, checked);
    return result === LATE ? accept : result;
  }

  /** The delete is queued already, so a wait that can't go on ends as if `wait` were off. */
  async #progress(workflowId: string, { waitedSeconds }: DeleteVolume): Promise<HookReply> {
    const stopWaiting = (why: string): HookReply => ({
      outcome: 'done',
      workflowId,
      message: `its delete stays queued as ${workflowId}, and Cinder waits no longer: ${why}`,
    });
    this.#queue.confirmThrottled(workflowId);
    try {
      const item = await this.#queue.itemOf(workflowId);
      if (!item) throw new RefusedError(`Temporal no longer knows ${workflowId}`);
      if (item.state === 'done') return { outcome: 'done', workflowId, message: item.message };
      if (!isOpen(item)) throw new RefusedError(`${workflowId} ended ${item.state}: ${explain(item)}`);
    } catch (error) {
      if (error instanceof UnavailableError) return stopWaiting(error.message);
      throw error;
    }
    const { max_wait } = this.#context.settings.cinder_hook;
    if (waitedSeconds * 1000 >= max_wait) return stopWaiting(maxWaitPassed(max_wait));
    return { outcome: 'pending', workflowId, message: `${workflowId} is open` };
  }

  /** The volume was reset while the hook waited. A workflow that can ask Cinder finds that out for itself. */
  async #withdraw(workflowId: string, status: string): Promise<HookReply> {
    if (!(await this.#canAskCinder())) await this.#queue.cancel(workflowId);
    return { outcome: 'busy', message: `it is ${status} now` };
  }

  async #canAskCinder(): Promise<boolean> {
    try {
      return (await cloudOf(this.#context.settings)?.cinder.arraysIfAdmin()) !== undefined;
    } catch {
      return false;
    }
  }

  async #releaseSnapshot(request: ReleaseSnapshot): Promise<HookReply> {
    const { array, providerLocation, cascade } = request;
    // Without a source, it is a legacy snapshot or was never made.
    if (!providerLocation?.includes('source_id')) return stock('it names no SnapVX snapshot');
    const { source: device, snapshotName } = parseSnapshotLocation(providerLocation);
    const { snapshot_wait, max_wait } = this.#context.settings.cinder_hook;
    // Cinder ignores a busy snapshot in a cascade, and would drop its record with its volume's.
    const mayWait = request.waitedSeconds * 1000 < (cascade ? max_wait : snapshot_wait);

    let targets: string[];
    try {
      targets = await this.#checks.linkedTargets({ array, device, snapshotName });
    } catch (error) {
      if (!isOutage(error)) throw error;
      if (cascade && mayWait) return { outcome: 'pending', message: error.message };
      throw new RefusedError(error.message);
    }
    const workflowId =
      targets.length > 0 ? await this.#queue.findDelete(array, targets, request.workflowId) : undefined;
    if (!workflowId) return stock('no queued volume is linked to it');
    const message = `it is still linked to the volume of ${workflowId}`;
    if (mayWait) return { outcome: 'pending', workflowId, message };
    return cascade ? stock(`${message}, and ${maxWaitPassed(max_wait)}`) : { outcome: 'busy', message };
  }
}

/** What becomes of Cinder's record once its driver returns. */
function fateOfRecord(status: string, temporary = status === 'backing-up'): 'given-up' | 'temporary' | 'kept' {
  if (status === 'deleting' || status === 'error_deleting') return 'given-up';
  // After a failed create, Cinder may make a new device under the same name.
  return temporary && status !== 'creating' ? 'temporary' : 'kept';
}
