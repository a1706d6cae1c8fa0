import { type RoleContext, type Service, together } from './role.ts';

export async function startHostRole(_context: RoleContext): Promise<Service> {
  return together([]);
}
