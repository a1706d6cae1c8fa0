// Tries again the logouts that finished detaches left owing.
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../errors.ts';
import type { Host } from '../host/host.ts';
import { OwedLogouts } from '../host/owed-logouts.ts';
import { describeOwed, logOut, sessionsOf } from '../host/steps/sessions.ts';
import { Sysfs, targetKey } from '../host/sysfs.ts';
import { auditor } from '../log.ts';
import type { RoleContext, Service } from './role.ts';

const LONGEST_PAUSE_MS = 3_600_000;
const LOCK_MS = 1000;

interface LastTry {
  /** The states of the target's sessions. */
  states: string;
  at: number;
  pauseMs: number;
}

/** A try keeps every attach on the host waiting, so tries grow rarer until a session's state changes. */
export function startLogoutRetries({ settings, log }: RoleContext, host: Host): Service {
  const stop = new AbortController();
  const interval = settings.host.sweep_interval;
  const audit = auditor(log, { by: `the retry of logouts on ${host.name}` });
  const tried = new Map<string, LastTry>();

  async function retry(): Promise<void> {
    const targets = new OwedLogouts(host.records).all();
    if (targets.length === 0) return tried.clear();
    const sysfs = new Sysfs(await host.machine.files());
    const due = targets.filter((target) => {
      const states = sessionsOf(sysfs, target)
        .map(({ state }) => state)
        .join();
      const last = tried.get(targetKey(target));
      const same = last?.states === states;
      if (same && performance.now() - last.at < last.pauseMs) return false;
      const pauseMs = Math.min(4 * (same ? last.pauseMs : interval), LONGEST_PAUSE_MS);
      tried.set(targetKey(target), { states, at: performance.now(), pauseMs });
      return true;
    });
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
