// What happens to each of Nova's operations when a volume cannot be detached from the host.
import { explain, type Item } from '../contract/report.ts';

/** With neither field, Nova proceeds. It usually unmaps nothing then, and reconnects or detaches the volume again. */
export interface Policy {
  /**
   * An exception stops Nova before it unmaps, so a blocked detach fails the operation. This gives the command that
   * finishes it afterwards. Further advice is a shell comment, so that the line can be pasted as it is.
   */
  repeat?(instance: string, volume: string): string;
  /** Why a volume in use is quarantined: Nova unmaps it anyway, and its LUN number may go to another tenant. */
  quarantine?: string;
}

const fail = (repeat: Policy['repeat']): Policy => ({ repeat });
const quarantine = (reason: string): Policy => ({ quarantine: reason });
const proceed: Policy = {};

export const FLOWS = {
  detach: fail((instance, volume) => `openstack server remove volume ${instance} ${volume}`),
  delete: fail((instance) => `openstack server delete ${instance}`),
  rebuild: fail((instance) => `openstack server rebuild ${instance}`),
  shelve: fail((instance) => `openstack server shelve --offload ${instance}`),
  resize: fail((instance) => `openstack server reboot --hard ${instance} # Then repeat the resize or migration.`),
  'revert-resize': fail(
    (instance) => `openstack server reboot --hard ${instance} # Then resize it back to its old flavor.`,
  ),
  refresh: fail(
    (instance, volume) =>
      `nova-manage volume_attachment refresh ${instance} ${volume} connector.json # Use the same connector file as before.`,
  ),
  reboot: proceed,
  'failed-start': proceed,
  // Nova unmaps, but the devices are known only by their address, which is too little evidence for a quarantine.
  'failed-connect': proceed,
  migration: quarantine('the instance lives on another host, and Nova unmaps this one regardless'),
  evacuation: quarantine('the instance was evacuated, and its volumes are no longer mapped to this host'),
  reap: quarantine('the instance was deleted while this host was down, and its volumes are unmapped'),
  'failed-attach': quarantine('the attach failed, and Nova unmaps regardless'),
  swap: quarantine('Nova unmaps a swapped volume regardless'),
  // Zed stops at an exception, but later releases forget the instance's host and unmap.
  build: {
    ...quarantine('the build failed, and Nova may unmap regardless'),
    ...fail((instance) => `unmoor rollback ${instance}`),
  },
};

export type Flow = keyof typeof FLOWS;

/** `clean`: the host is verified clean. `proceed`: it is not, and Nova must not be stopped. */
export interface NovaVerdict {
  verdict: 'clean' | 'proceed' | 'fail';
  message: string;
}

/** `isReassigned` says whether a volume's devices now belong to another instance or volume, which leaves nothing to remove. */
export function judge(
  flow: Flow,
  items: Item[],
  isReassigned: (item: Item) => boolean,
  thenRepeat?: string,
): NovaVerdict {
  const isClean = (item: Item): boolean => item.state === 'done' || (item.state === 'superseded' && isReassigned(item));
  const left = items.filter((item) => !isClean(item));
  if (left.length === 0) return { verdict: 'clean', message: items.map(describe).join(' ') };
  const advice = thenRepeat ? [`Afterwards, repeat: ${thenRepeat}`] : [];
  return { verdict: FLOWS[flow].repeat ? 'fail' : 'proceed', message: [...left.map(describe), ...advice].join(' ') };
}

function describe(item: Item): string {
  const state = item.state === 'done' ? item.outcome : item.state;
  const next = 'blocker' in item ? ` Next: ${sentence(item.blocker.next)}` : '';
  return `Volume ${item.subject}: ${state}: ${sentence(explain(item))}${next}`;
}

function sentence(text: string): string {
  return text.endsWith('.') ? text : `${text}.`;
}
