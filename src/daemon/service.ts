import type { Settings } from '../config/settings.ts';
import type { Logger } from '../util/log.ts';
import { sleepUnlessAborted } from '../util/sleep.ts';

export interface RoleContext {
  settings: Settings;
  log: Logger;
}

/** Something started by `unmoor serve`. */
export interface Service {
  /** Finishes what is in flight, then ends. */
  stop(): Promise<void>;
  /** Rejects if the service dies by itself, which ends the process. */
  failed?: Promise<unknown>;
}

/** Runs `work` after each pause of `intervalMs`, until it is stopped. A failed run does not end the service. */
export function periodic(
  intervalMs: number,
  work: (stopping: AbortSignal) => Promise<void>,
  onFailure: (error: unknown) => void,
): Service {
  const stopping = new AbortController();
  async function loop(): Promise<void> {
    while (await sleepUnlessAborted(intervalMs, stopping.signal)) await work(stopping.signal).catch(onFailure);
  }
  const running = loop();
  return {
    async stop() {
      stopping.abort();
      await running;
    },
  };
}

/** Stops the services in reverse order of their start. */
export function together(services: Service[]): Service {
  return {
    failed: Promise.all(services.map(({ failed }) => failed)),
    async stop() {
      for (const service of services.toReversed()) await service.stop();
    },
  };
}
