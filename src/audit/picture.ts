// Joins a look's listings: each volume with its attachments and devices, and whether anything is working on it.
import { uuid } from '../contract/names.ts';
import { indexBy } from '../host/lookup.ts';
import type { Attachment, CinderVolume } from '../openstack/cinder.ts';
import { isActing } from '../openstack/nova.ts';
import { isCindersOwn, transitionOf } from '../openstack/transitions.ts';
import { UNMANAGED_GROUP } from '../vmax/delete/plan.ts';
import { hostsByGroup } from '../vmax/host-labels.ts';
import type { ListedDevice } from '../vmax/unisphere/inventory.ts';
import { deviceKey, type Instance, type Look } from './look.ts';

/** A copy of terabytes can take most of a day. */
const COPY_STUCK_AFTER_MS = 86_400_000;

export interface Terms {
  stuckAfterMs: number;
  /** Whether this array's volumes are this part's to judge. */
  covers(serial: string): boolean;
}

export interface Link {
  id: string;
  /** Unset for the attachment of a service, such as Glance. */
  instanceId?: string;
  instance?: Instance;
  /** Cinder gives it only for a completed attachment, and not for the oldest of those. */
  host?: string;
  stage: 'reserved' | 'connecting' | 'completed';
}

export interface Volume extends CinderVolume {
  array: string;
  links: Link[];
  /** `unknown` means that Nova can't say whether it is working on the volume. */
  phase: 'at-rest' | 'stuck' | 'in-flight' | 'unknown';
  devices: Device[];
}

/** A device with one of Cinder's identifiers. */
export interface Device extends ListedDevice {
  array: string;
  /** The id in its identifier. */
  name: string;
  /** Its identifier is that id alone: it is from before Pike, or has been unmanaged. */
  bareName: boolean;
  /** Unset if Cinder has no volume of that name. */
  volume?: Volume;
}

export class Picture {
  readonly look: Look;
  readonly volumes: Volume[] = [];
  /** Those that nothing is working on. */
  readonly devices: Device[] = [];
  /** The compute host that a storage group is named for. */
  readonly hostOfGroup: (group: string) => string | undefined;
  readonly #busy: Set<string>;

  constructor(look: Look, terms: Terms) {
    this.look = look;
    this.hostOfGroup = hostsByGroup(look.computeHosts ?? []);
    this.#busy = new Set([...look.openWork, ...novasWork(look)]);
    const attachments = indexBy(look.attachments, ({ volume_id }) => [volume_id]);
    for (const volume of look.volumes) {
      const { array, id } = volume;
      if (!array || !terms.covers(array)) continue;
      const links = this.#linksOf(volume, attachments.get(id) ?? []);
      this.volumes.push({ ...volume, array, links, phase: this.#phaseOf(volume, links, terms), devices: [] });
    }
    this.#addDevices();
  }

  isBusy(...names: (string | undefined)[]): boolean {
    return names.some((name) => name !== undefined && this.#busy.has(name));
  }

  #addDevices(): void {
    const nameOf = ({ id, nameId }: CinderVolume): string => nameId ?? id;
    const known = new Set(this.look.volumes.map(nameOf));
    const byName = new Map(this.volumes.map((volume) => [deviceKey(volume.array, nameOf(volume)), volume]));
    for (const [array, listed] of this.look.arrays) {
      for (const each of listed) {
        const identifier = each.identifier?.trim() ?? '';
        const name = uuid.safeParse(identifier.replace(/^OS-/i, '')).data;
        if (!name) continue;
        const volume = byName.get(deviceKey(array, name));
        // The first is the other half of a replicated volume. The second was given up, to keep its data.
        if (!volume && (known.has(name) || each.groups.includes(UNMANAGED_GROUP))) continue;
        const device = { ...each, array, name, bareName: !/^OS-/i.test(identifier), volume };
        volume?.devices.push(device);
        const isBusy = this.isBusy(name, each.wwid, deviceKey(array, each.device));
        if (volume && isBusy) volume.phase = 'in-flight';
        if (!isBusy && (!volume || isQuiet(volume))) this.devices.push(device);
      }
    }
  }

  /** The two listings are read moments apart, so an attachment in either counts. */
  #linksOf(volume: CinderVolume, attachments: Attachment[]): Link[] {
    const links = new Map<string, Link>();
    for (const [id, host] of volume.hosts) links.set(id, { id, host: host ?? undefined, stage: 'completed' });
    for (const { id, instance, connection_info } of attachments) {
      const stage = Object.keys(connection_info ?? {}).length > 0 ? 'connecting' : 'reserved';
      const instanceId = uuid.safeParse(instance).data;
      const known = instanceId === undefined ? undefined : this.look.instances.get(instanceId);
      links.set(id, { id, stage, ...links.get(id), instanceId, instance: known });
    }
    return [...links.values()];
  }

  #phaseOf(volume: CinderVolume, links: Link[], { stuckAfterMs }: Terms): Volume['phase'] {
    const isWorkedOn = this.isBusy(volume.id, ...links.map(({ instanceId }) => instanceId));
    if (isWorkedOn || isCindersOwn(volume)) return 'in-flight';
    if (links.some(({ instanceId, instance }) => instanceId && !instance)) return 'unknown';
    if (volume.status === 'error_deleting') return 'stuck';
    const transition = transitionOf(volume);
    if (!transition || (volume.status === 'reserved' && links.some(isShelved))) return 'at-rest';
    const limit = transition.copies ? Math.max(stuckAfterMs, COPY_STUCK_AFTER_MS) : stuckAfterMs;
    return this.look.at - volume.changedAt > limit ? 'stuck' : 'in-flight';
  }
}

/** Nothing is working on it. */
export function isQuiet({ phase }: Volume): boolean {
  return phase === 'at-rest' || phase === 'stuck';
}

/** Nova keeps a shelved instance's volumes reserved for as long as it is shelved. */
function isShelved({ instance }: Link): boolean {
  return typeof instance === 'object' && instance.vmState === 'shelved_offloaded';
}

/** The instances that Nova is working on, and their volumes. */
function novasWork({ instances }: Look): string[] {
  return [...instances].flatMap(([id, server]) =>
    typeof server === 'object' && isActing(server) ? [id, ...server.deleteOnTermination.keys()] : [],
  );
}
