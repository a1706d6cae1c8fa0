import type { Settings } from '../config/settings.ts';
import { messageOf, UnavailableError } from '../util/errors.ts';
import type { CloudSource } from './cinder-check.ts';
import { readCinderConf } from './cinder-conf.ts';
import { borrowCloud, type Cloud, openCloud } from './cloud.ts';
import { serviceUserOf } from './service-user.ts';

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

/** For steps. Credentials that can't be used are no fault of a step's input, and can be fixed while it is retried. */
export function cloudSource(settings: Settings): CloudSource {
  return () => {
    try {
      return cloudOf(settings);
    } catch (error) {
      throw new UnavailableError(messageOf(error));
    }
  };
}
