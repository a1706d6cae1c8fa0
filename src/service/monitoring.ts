import { type RoleContext, type Service, together } from './role.ts';

export async function serveMonitoring(_context: RoleContext, _roles: string[]): Promise<Service> {
  return together([]);
}
