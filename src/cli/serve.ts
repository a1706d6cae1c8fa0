import { loadSettings } from '../config/settings.ts';
import { type RoleContext, type Service, together } from '../daemon/service.ts';
import { hasWorker, serveMonitoring } from '../roles/monitoring.ts';
import { InputError } from '../util/errors.ts';
import { createLogger } from '../util/log.ts';
import type { CommonOptions } from './options.ts';
import { EXIT, type ExitCode, print } from './output.ts';

// Each role loads only its own code: a host worker never holds the array client.
const ROLES: Record<string, (context: RoleContext) => Promise<Service>> = {
  temporal: async (context) => (await import('../roles/temporal.ts')).startTemporalRole(context),
  gateway: async (context) => (await import('../roles/gateway.ts')).startGatewayRole(context),
  control: async (context) => (await import('../roles/control.ts')).startControlRole(context),
  host: async (context) => (await import('../roles/host.ts')).startHostRole(context),
};
/** The gateway opens a port to other machines, so it runs only when it is named. */
const DEFAULT_ROLES = ['temporal', 'control', 'host'];

export async function run(named: string[], options: CommonOptions): Promise<ExitCode> {
  const unknown = named.find((name) => !Object.hasOwn(ROLES, name));
  if (unknown !== undefined)
    throw new InputError(`role "${unknown}" is not one of temporal, control, host and gateway`);
  const chosen = Object.entries(ROLES).filter(([name]) => (named.length > 0 ? named : DEFAULT_ROLES).includes(name));
  const roles = chosen.map(([name]) => name);
  const settings = loadSettings(options);
  const context = { settings, log: createLogger(settings.DEFAULT.log_level) };
  // The listeners stay, or a repeated signal would cut the drain short.
  const signalled = new Promise((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
  if (hasWorker(roles)) {
    const { installRuntime } = await import('../roles/worker.ts');
    installRuntime(context.log);
  }

  const starters = [...chosen.map(([, role]) => role), () => serveMonitoring(context, roles)];
  const services: Service[] = [];
  const failure = new Promise<never>((_, reject) => {
    const start = async (): Promise<void> => {
      for (const starter of starters) {
        const service = await starter(context);
        service.failed?.catch(reject);
        services.push(service);
      }
    };
    start().catch(reject);
  });
  try {
    await Promise.race([signalled, failure]);
    context.log.info('draining');
  } finally {
    const all = together(services);
    all.failed?.catch(() => undefined);
    await all.stop();
  }
  print(options, { state: 'stopped', roles }, '');
  return EXIT.done;
}
