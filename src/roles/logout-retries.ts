// Tries again the logouts that finished detaches left owing.
import { setTimeout as sleep } from 'node:timers/promises';
import type { IscsiTarget } from '../contract/volume.ts';
import type { RoleContext, Service } from '../daemon/service.ts';
import { describeOwed, logOut, sessionsOf } from '../host/detach/steps/sessions.ts';
import type { Host } from '../host/host.ts';
import { OwedLogouts } from '../host/state/owed-logouts.ts';
import { Sysfs } from '../host/topology/sysfs.ts';
import { targetKey } from '../host/transports/registry.ts';
import { messageOf } from '../util/errors.ts';
import { auditor } from '../util/log.ts';

const LONGEST_PAUSE_MS = 3_600_000;
const LOCK_MS = 1000;

interface RetryDelay {
  /** The states of the target's sessions when it began. */
  states: string;
  ms: number;
  leftMs: number;
}

/** A try keeps every attach on the host waiting, so tries grow rarer until a session's state changes. */
export function startLogoutRetries({ settings, log }: RoleContext, host: Host): Service {
  const stop = new AbortController();
  const interval = settings.host.sweep_interval;
  const audit = auditor(log, { by: `the retry of logouts on ${host.name}` });
  const pauses = new Map<string, RetryDelay>();

  /** Asked once each interval. A target that is new here has only just been tried, so it begins with a pause. */
  function isDue(target: IscsiTarget, sysfs: Sysfs): boolean {
    const states = sessionsOf(sysfs, target)
      .map(({ state }) => state)
      .join();
    const last = pauses.get(targetKey(target));
    if (last?.states === states && last.leftMs > interval) {
      last.leftMs -= interval;
      return false;
    }
    const ms = Math.min(2 * (last?.states === states ? last.ms : interval), LONGEST_PAUSE_MS);
    pauses.set(targetKey(target), { states, ms, leftMs: ms });
    return last !== undefined;
  }

  async function retry(): Promise<void> {
    const targets = new OwedLogouts(host.records).all();
    if (targets.length === 0) return pauses.clear();
    const sysfs = new Sysfs(await host.machine.files());
    const due = targets.filter((target) => isDue(target, sysfs));
    if (due.length === 0) return;
    const { held, owed } = await logOut({ host, audit, signal: stop.signal, patienceMs: LOCK_MS }, due);
    if (held) log.warn(`a logout that was left for later has to wait: ${held.blocker.message}`);
    for (const each of owed) log.warn(describeOwed(each));
  }

  const running = (async () => {
    while (await sleep(interval, true, { signal: stop.signal }).catch(() => false)) {
      await retry().catch((error: unknown) => log.warn({ error: messageOf(error) }, 'retrying logouts failed'));
    }
  })();
  return {
    async stop() {
      stop.abort();
      await running;
    },
  };
}
