// One look at the whole cloud, in bulk listings. A source that can't be read is left out, and is named.
import pLimit from 'p-limit';
import type { Unaudited } from '../contract/audit.ts';
import type { HostAnswer, HostInventory } from '../contract/host-report.ts';
import { hostName, uuid } from '../contract/names.ts';
import type { Attachment, CinderVolume } from '../openstack/cinder.ts';
import type { Cloud } from '../openstack/cloud.ts';
import type { Nova, NovaServer } from '../openstack/nova.ts';
import { readStanding } from '../openstack/standing.ts';
import { InputError, UnavailableError } from '../util/errors.ts';
import { ArrayFault } from '../vmax/unisphere/fault.ts';
import type { ListedDevice } from '../vmax/unisphere/inventory.ts';

const LOOKUPS_AT_ONCE = 8;

export interface Sources {
  cloud(): Cloud;
  /** The arrays that this look lists. */
  serials: string[];
  listDevices(serial: string): Promise<ListedDevice[]>;
  askHosts(hosts: string[]): Promise<Map<string, HostAnswer<HostInventory>>>;
  /** The volume ids, WWIDs, instances and `deviceKey`s of unmoor's open workflows. */
  openWork(): Promise<Set<string>>;
}

/** `deleted` has left a trace in Nova. With `no-trace`, it is either archived or another Nova's. */
export type Instance = NovaServer | 'deleted' | 'no-trace';

export interface Look {
  at: number;
  /** The arrays that Cinder has pools on. */
  pools: string[];
  volumes: CinderVolume[];
  attachments: Attachment[];
  /** Unset if Nova can't be read. */
  computeHosts?: string[];
  /** Nothing is known of an instance that is missing here. */
  instances: Map<string, Instance>;
  arrays: Map<string, ListedDevice[]>;
  hosts: Map<string, HostInventory>;
  openWork: Set<string>;
}

export const deviceKey = (array: string, device: string): string => `${array} ${device}`;

type Reader = <T>(source: Omit<Unaudited, 'reason'>, read: () => Promise<T>) => Promise<T | undefined>;

/**
 * Whatever makes a device or an export is in Cinder first, and whatever removes one is in Temporal until it has gone.
 * So the arrays and hosts are read before Cinder, and Temporal last. Without Cinder there is no look.
 */
export async function takeLook(
  sources: Sources,
  unaudited: Unaudited[],
  onlyHosts?: Set<string>,
): Promise<Look | undefined> {
  const attempt: Reader = async (source, read) => {
    try {
      return await read();
    } catch (error) {
      if (!(error instanceof UnavailableError || error instanceof InputError || error instanceof ArrayFault))
        throw error;
      unaudited.push({ ...source, reason: error.message });
      return undefined;
    }
  };
  // Both answer only an admin, whose listings alone have every project.
  const pools = await attempt({ source: 'cinder' }, () => sources.cloud().cinder.arrays());
  if (!pools) return undefined;
  const { cinder, nova } = sources.cloud();
  const fleet = await attempt({ source: 'nova' }, () => nova.fleet());
  const computeHosts = fleet && usableNames(fleet, unaudited);

  const asked = (computeHosts ?? []).filter((host) => !onlyHosts || onlyHosts.has(host));
  const [arrays, hosts = new Map()] = await Promise.all([
    readArrays(sources, attempt),
    attempt({ source: 'host' }, () => readHosts(sources, asked, unaudited)),
  ]);
  const [inCinder, servers] = await Promise.all([
    attempt({ source: 'cinder' }, () => Promise.all([cinder.volumes({}), cinder.attachments({})])),
    fleet && attempt({ source: 'nova' }, () => nova.servers()),
  ]);
  if (!inCinder) return undefined;
  const [volumes, attachments] = inCinder;
  const instances = new Map<string, Instance>(servers);
  if (servers) await attempt({ source: 'nova' }, () => lookUpUnlisted(nova, instances, volumes, attachments));
  const openWork = await sources.openWork();
  const seen = { pools, volumes, attachments, instances, arrays, hosts, openWork };
  return { at: Date.now(), ...seen, computeHosts: servers && computeHosts };
}

/** These names go into commands. */
function usableNames(fleet: { host: string }[], unaudited: Unaudited[]): string[] {
  const names: string[] = [];
  for (const { host } of fleet) {
    if (hostName.safeParse(host).data === host) names.push(host);
    else unaudited.push({ source: 'host', name: host, reason: 'no unmoor worker can have this name' });
  }
  return names;
}

async function readArrays(sources: Sources, attempt: Reader): Promise<Look['arrays']> {
  const arrays: Look['arrays'] = new Map();
  const read = async (serial: string): Promise<void> => {
    const devices = await attempt({ source: 'array', name: serial }, () => sources.listDevices(serial));
    if (devices) arrays.set(serial, devices);
  };
  await Promise.all(sources.serials.map(read));
  return arrays;
}

async function readHosts(sources: Sources, names: string[], unaudited: Unaudited[]): Promise<Look['hosts']> {
  const hosts: Look['hosts'] = new Map();
  for (const [name, answer] of await sources.askHosts(names)) {
    if (answer.worker === 'up') hosts.set(name, answer.report);
    else unaudited.push({ source: 'host', name, reason: answer.reason });
  }
  return hosts;
}

/**
 * Nova's listing leaves out soft-deleted instances, and without a word whatever is in a cell that is down. So an
 * attachment that it does not account for is checked by asking for that one instance.
 */
async function lookUpUnlisted(
  nova: Nova,
  instances: Look['instances'],
  volumes: CinderVolume[],
  attachments: Attachment[],
): Promise<void> {
  const onArrays = new Set(volumes.filter(({ array }) => array).map(({ id }) => id));
  const doubtful = new Set<string>();
  for (const { instance, volume_id } of attachments) {
    const id = uuid.safeParse(instance).data;
    const server = id && instances.get(id);
    const isListed = typeof server === 'object' && server.deleteOnTermination.has(volume_id);
    if (id && onArrays.has(volume_id) && !isListed) doubtful.add(id);
  }
  for (const id of doubtful) instances.delete(id);
  const limit = pLimit(LOOKUPS_AT_ONCE);
  await limit
    .map(doubtful, async (id) => {
      const { standing, server } = await readStanding(nova, id);
      if (standing.kind === 'gone') instances.set(id, 'deleted');
      else instances.set(id, server ?? 'no-trace');
    })
    .finally(() => limit.clearQueue());
}
