// What becomes of each of Nova's operations when a volume will not come off the host.
import { explain, type Item } from '../contract/report.ts';

/** With neither field, Nova carries on. As a rule nothing is unmapped, and it reconnects or detaches the volume again. */
export interface Policy {
  /** An exception stops Nova before it unmaps, so a blocked detach fails. This finishes the operation afterwards. */
  repeat?(instance: string, volume: string): string;
  /** Why a volume in use is quarantined: Nova unmaps it anyway, and its LUN number may go to another tenant. */
  quarantine?: string;
}

const fail = (repeat: Policy['repeat']): Policy => ({ repeat });
const quarantine = (reason: string): Policy => ({ quarantine: reason });
const carryOn: Policy = {};

export const FLOWS = {
  detach: fail((instance, volume) => `openstack server remove volume ${instance} ${volume}`),
  delete: fail((instance) => `openstack server delete ${instance}`),
  rebuild: fail((instance) => `openstack server rebuild ${instance}`),
  shelve: fail((instance) => `openstack server shelve --offload ${instance}`),
  resize: fail((instance) => `openstack server reboot --hard ${instance}, then the resize or migration`),
  'revert-resize': fail((instance) => `openstack server reboot --hard ${instance}, then resize it back`),
  refresh: fail((instance, volume) => `nova-manage volume_attachment refresh ${instance} ${volume} CONNECTOR_FILE`),
  reboot: carryOn,
  'failed-start': carryOn,
  // Nova unmaps, but only the address says whose the devices are, which is too little to cut off a user.
  'failed-connect': carryOn,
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

/** `passedOn` says whether a volume's devices have become someone else's, which leaves nothing to remove. */
export function judge(flow: Flow, items: Item[], passedOn: (item: Item) => boolean, thenRepeat?: string): NovaVerdict {
  const left = items.filter((item) => item.state !== 'done' && !(item.state === 'superseded' && passedOn(item)));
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
