import { type RoleContext, type Service, together } from './role.ts';

export function openstackActivities(_context: RoleContext): object {
  return {};
}

export async function serveCinderHook(_context: RoleContext): Promise<Service> {
  return together([]);
}
