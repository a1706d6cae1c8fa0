// A finding that one look has made, and the words that several kinds share.
import type { Finding } from '../contract/audit.ts';
import type { HostVolume } from '../contract/host-report.ts';
import type { Device, Volume } from './picture.ts';

export interface Suspect {
  finding: Finding;
  /** It differs at the second look if anything has been done to the volume or its instances in between. */
  mark: string;
}

/** What to do: commands, of which each is to run only if the one before has succeeded, or else advice. */
export type Remedy = { commands: string[]; advice?: string } | { commands?: undefined; advice: string };

type Details = Pick<Finding, 'kind' | 'evidence'> & Partial<Omit<Finding, 'repair' | 'advice'>>;

export function suspect(about: { volume?: Volume; device?: Device }, details: Details, remedy: Remedy): Suspect {
  const { device, volume = device?.volume } = about;
  const { kind, evidence, ...more } = details;
  const finding: Finding = {
    kind,
    volumeId: volume?.id ?? device?.name,
    array: device?.array ?? volume?.array,
    device: device?.device,
    gigabytes: device?.gigabytes ?? volume?.gigabytes ?? null,
    certain: volume !== undefined,
    ...more,
    evidence,
    repair: remedy.commands?.join(' && ') ?? null,
    advice: remedy.advice,
  };
  const { volumeId, array, wwid, host, attachmentId } = finding;
  const links = volume?.links.map(({ id, instance }) => `${id} ${typeof instance === 'object' && instance.changedAt}`);
  const history = [volume?.status, volume?.changedAt, links?.sort()];
  return { finding, mark: [kind, volumeId, array, device?.device, wwid, host, attachmentId, ...history].join() };
}

export const placeOf = ({ device, array }: Device): string => `device ${device} of array ${array}`;

export function inCinder({ volume, name }: Pick<Device, 'volume' | 'name'>): string {
  if (!volume) return `this cloud's Cinder has no volume ${name}`;
  const hosts = volume.links.map(({ host }) => host ?? 'an unknown host');
  return `Cinder has the volume as ${volume.status}, ${hosts.length > 0 ? `attached on ${hosts.join(', ')}` : 'with no attachment'}`;
}

export function takeOffHost(host: string, { wwid, use, instance }: HostVolume): Remedy {
  if (use === 'dead') return { commands: [`unmoor scan --clean --host ${host}`] };
  if (use === 'own') return { advice: `${host} uses it as its own disk, or its record there is damaged.` };
  if (use === 'guest') {
    return { advice: `A running guest has it. If instance ${instance} should not, hard-reboot it, and audit again.` };
  }
  return { commands: [`unmoor detach ${instance ? `${instance} ` : ''}--wwid ${wwid} --host ${host}`] };
}

/** The commands of all, in order, or else the advice of the first that has none. */
export function inTurn(...remedies: Remedy[]): Remedy {
  const manual = remedies.find(({ commands }) => !commands);
  return manual ?? { commands: remedies.flatMap(({ commands = [] }) => commands), advice: remedies.at(-1)?.advice };
}
