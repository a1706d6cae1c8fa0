import { type RoleContext, type Service, together } from './role.ts';

/** Without a `listen` address, none of the monitoring code is loaded. */
export async function serveMonitoring(context: RoleContext, roles: string[]): Promise<Service> {
  const { listen } = context.settings.monitoring;
  if (!listen) return together([]);
  return (await import('./monitoring-server.ts')).startMonitoringServer(context, listen, roles);
}
