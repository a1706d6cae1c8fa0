import { type RoleContext, type Service, together } from '../daemon/service.ts';
import type { Host } from '../host/host.ts';

export function hasWorker(roles: string[]): boolean {
  return roles.includes('control') || roles.includes('host');
}

/**
 * Without a `listen` address, none of the monitoring code is loaded. Temporal and the gateway have nothing to report
 * that the workers don't, and leave the address to them.
 */
export async function serveMonitoring(context: RoleContext, roles: string[]): Promise<Service> {
  const { listen } = context.settings.monitoring;
  if (!listen || !hasWorker(roles)) return together([]);
  const { startMonitoringServer } = await import('../monitoring/server.ts');
  const { polling } = await import('./worker.ts');
  const openHost = async (): Promise<Host> => (await import('./local-host.ts')).localHost(context.settings);
  return startMonitoringServer(context, listen, { roles, polling, openHost });
}
