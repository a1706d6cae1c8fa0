// Retries the iSCSI logouts that finished detaches could not complete.
import type { IscsiTarget } from '../contract/volume.ts';
import { periodic, type RoleContext, type Service } from '../daemon/service.ts';
import { describeOwed, logOut, sessionsOf } from '../host/detach/steps/sessions.ts';
import type { Host } from '../host/host.ts';
import { OwedLogouts } from '../host/state/owed-logouts.ts';
import { Sysfs } from '../host/topology/sysfs.ts';
import { targetKey } from '../host/transports/registry.ts';
import { messageOf } from '../util/errors.ts';
import { auditor } from '../util/log.ts';

const LONGEST_DELAY_MS = 3_600_000;
const LOCK_MS = 1000;

interface RetryDelay {
  /** The states of the target's sessions when it began. */
  states: string;
  ms: number;
  leftMs: number;
}

/** A logout holds the lock that every attach on the host needs, so retries back off until a session's state changes. */
export function startLogoutRetries({ settings, log }: RoleContext, host: Host): Service {
  const interval = settings.host.sweep_interval;
  const audit = auditor(log, { by: `the retry of logouts on ${host.name}` });
  const delays = new Map<string, RetryDelay>();

  /** Called once each interval. A new target has only just been tried by its detach, so it begins with a delay. */
  function isDue(target: IscsiTarget, sysfs: Sysfs): boolean {
    const states = sessionsOf(sysfs, target)
      .map(({ state }) => state)
      .join();
    const last = delays.get(targetKey(target));
    if (last?.states === states && last.leftMs > interval) {
      last.leftMs -= interval;
      return false;
    }
    const previousMs = last?.states === states ? last.ms : interval;
    const ms = Math.min(2 * previousMs, LONGEST_DELAY_MS);
    delays.set(targetKey(target), { states, ms, leftMs: ms });
    return last !== undefined;
  }

  async function retry(stopping: AbortSignal): Promise<void> {
    const targets = new OwedLogouts(host.records).all();
    if (targets.length === 0) return delays.clear();
    const sysfs = new Sysfs(await host.machine.files());
    const due = targets.filter((target) => isDue(target, sysfs));
    if (due.length === 0) return;
    const { held, owed } = await logOut({ host, audit, signal: stopping, patienceMs: LOCK_MS }, due);
    if (held) log.warn(`a logout that was left for later has to wait: ${held.blocker.message}`);
    for (const each of owed) log.warn(describeOwed(each));
  }

  return periodic(interval, retry, (error) => log.warn({ error: messageOf(error) }, 'retrying logouts failed'));
}
