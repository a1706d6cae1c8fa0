import { type RoleContext, type Service, together } from '../daemon/service.ts';
import type { Host } from '../host/host.ts';

/**
 * Without a `listen` address, none of the monitoring code is loaded. Temporal alone has nothing to report that its
 * workers don't, and leaves the address to them.
 */
export async function serveMonitoring(context: RoleContext, roles: string[]): Promise<Service> {
  const { listen } = context.settings.monitoring;
  if (!listen || roles.every((role) => role === 'temporal')) return together([]);
  const { startMonitoringServer } = await import('../monitoring/server.ts');
  const { polling } = await import('./worker.ts');
  const openHost = async (): Promise<Host> => (await import('./local-host.ts')).localHost(context.settings);
  return startMonitoringServer(context, listen, { roles, polling, openHost });
}
