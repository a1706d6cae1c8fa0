import type { Settings } from '../config/settings.ts';
import type { Logger } from '../util/log.ts';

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

/** Stops the services in reverse order of their start. */
export function together(services: Service[]): Service {
  return {
    failed: Promise.all(services.map(({ failed }) => failed)),
    async stop() {
      for (const service of services.toReversed()) await service.stop();
    },
  };
}
