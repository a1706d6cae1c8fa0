import { cinderActivities } from '../../activities/openstack.ts';
import { openCloud } from '../openstack/cloud.ts';
import { type RoleContext, type Service, together } from './role.ts';

export function openstackActivities({ settings, log }: RoleContext): object {
  const cloud = openCloud(settings.openstack);
  return { ...cinderActivities(cloud, log) };
}

export async function serveCinderHook(_context: RoleContext): Promise<Service> {
  return together([]);
}
