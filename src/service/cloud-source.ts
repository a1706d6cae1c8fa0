import type { Settings } from '../config/settings.ts';
import { readCinderConf } from '../openstack/cinder-conf.ts';
import { borrowCloud, type Cloud, openCloud } from '../openstack/cloud.ts';
import { serviceUserOf } from '../openstack/service-user.ts';

/**
 * The configured cloud, or else the one that Cinder's service user reaches. A file is parsed again only when it has
 * changed. Throws an InputError if what is configured can't be used.
 */
export function cloudOf({ openstack, array }: Settings, env: NodeJS.ProcessEnv = process.env): Cloud | undefined {
  const configured = openCloud(openstack, env);
  if (configured || !array.cinder_conf) return configured;
  const credentials = serviceUserOf(readCinderConf(array.cinder_conf), array.cinder_conf);
  return credentials && borrowCloud(credentials);
}
