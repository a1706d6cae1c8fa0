import { InputError } from '../util/errors.ts';
import { Cinder } from './cinder.ts';
import type { CloudChoice } from './clouds-file.ts';
import { type Credentials, loadCredentials } from './credentials.ts';
import { KeystoneSession } from './keystone.ts';
import { Nova } from './nova.ts';

export interface Cloud {
  nova: Nova;
  cinder: Cinder;
  /** The credentials are those of Cinder's own service user, which may lack the admin role. */
  borrowed: boolean;
}

export const HOW_TO_CONFIGURE =
  'Set OS_CLOUD or [openstack] cloud to an admin entry of clouds.yaml, or set the OS_* variables';

type CloudSettings = CloudChoice & { service_cloud?: string };

/** Clients by their credentials, so that a token is shared for as long as those stay the same. */
const opened = new Map<string, Cloud>();

/** Clients for the cloud as it is configured now, or `undefined` if none is. Nothing is sent until they are used. */
export function openCloud(settings: CloudSettings, env: NodeJS.ProcessEnv = process.env): Cloud | undefined {
  const credentials = loadCredentials(settings, env);
  if (!credentials) return undefined;
  const { service_cloud } = settings;
  const service = service_cloud ? loadCredentials({ ...settings, cloud: service_cloud }, env) : undefined;
  return clientsFor(credentials, service, false);
}

export function borrowCloud(credentials: Credentials): Cloud {
  return clientsFor(credentials, undefined, true);
}

function clientsFor(credentials: Credentials, service: Credentials | undefined, borrowed: boolean): Cloud {
  const key = JSON.stringify([credentials, service, borrowed]);
  const known = opened.get(key);
  if (known) return known;
  const session = new KeystoneSession(credentials);
  const cloud = {
    nova: new Nova(session),
    cinder: new Cinder(session, service && new KeystoneSession(service)),
    borrowed,
  };
  opened.set(key, cloud);
  return cloud;
}

export function required(cloud: Cloud | undefined): Cloud {
  if (!cloud) throw new InputError(`no OpenStack cloud is configured. ${HOW_TO_CONFIGURE}.`);
  return cloud;
}

/** Authenticates and makes one admin call each to Nova and Cinder, or throws an error that names what failed. */
export async function probeCloud({ nova, cinder }: Cloud): Promise<{ computeHosts: string[]; arrays: string[] }> {
  const [services, arrays] = await Promise.all([nova.computeHosts(), cinder.arrays()]);
  return { computeHosts: services.map(({ host }) => host), arrays };
}
