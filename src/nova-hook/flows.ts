// What happens to each of Nova's operations when a volume cannot be detached from the host.
import { isOperation, OPERATIONS } from '../contract/nova-operations.ts';
import { explain, type Item, lostWrites } from '../contract/report.ts';

export interface Policy {
  /** Why a volume in use is quarantined: Nova unmaps it anyway, and its LUN number may go to another tenant. */
  quarantine?: string;
}

/** An exception stops Nova before it unmaps, so a blocked detach fails the operation. These are the OPERATIONS. */
const fail: Policy = {};
const quarantine = (reason: string): Policy => ({ quarantine: reason });
/** Nova usually unmaps nothing, and reconnects or detaches the volume again. */
const proceed: Policy = {};

export const FLOWS = {
  detach: fail,
  delete: fail,
  rebuild: fail,
  shelve: fail,
  resize: fail,
  'revert-resize': fail,
  refresh: fail,
  reboot: proceed,
  'failed-start': proceed,
  // Nova unmaps, but the devices are known only by their address, which is too little evidence for a quarantine.
  'failed-connect': proceed,
  migration: quarantine('the instance lives on another host, and Nova unmaps this one regardless'),
  evacuation: quarantine('the instance was evacuated, and its volumes are no longer mapped to this host'),
  reap: quarantine('the instance was deleted while this host was down, and its volumes are unmapped'),
  'failed-attach': quarantine('the attach failed, and Nova unmaps regardless'),
  swap: quarantine('Nova unmaps a swapped volume regardless'),
  // Zed stops at an exception, but later releases forget the instance's host and unmap. So it may fail too.
  build: quarantine('the build failed, and Nova may unmap regardless'),
};

export type Flow = keyof typeof FLOWS;

/** `operator` is a forced detach that did not come from Nova. */
export type Source = Flow | 'operator';

/** `clean`: the host is verified clean. `proceed`: it is not, and Nova must not be stopped. */
export interface NovaVerdict {
  verdict: 'clean' | 'proceed' | 'fail';
  message: string;
  writesLost?: true;
}

/** `isReassigned` says whether a volume's devices now belong to another instance or volume, which leaves nothing to remove. */
export function judge(
  flow: Source,
  items: Item[],
  isReassigned: (item: Item) => boolean,
  thenRepeat?: string,
): NovaVerdict {
  const isClean = (item: Item): boolean => item.state === 'done' || (item.state === 'superseded' && isReassigned(item));
  const left = items.filter((item) => !isClean(item));
  const writesLost = items.some(lostWrites) || undefined;
  if (left.length === 0) return { verdict: 'clean', message: items.map(describe).join(' '), writesLost };
  const causes = [...left, ...items.filter(lostWrites)].map(describe).join(' ');
  if (!isOperation(flow)) return { verdict: 'proceed', message: causes, writesLost };
  const advice = OPERATIONS[flow].automatic ? 'unmoor then repeats the operation. By hand' : 'Afterwards, repeat';
  return { verdict: 'fail', message: `${causes} ${advice}: ${thenRepeat}`, writesLost };
}

function describe(item: Item): string {
  const state = item.state === 'done' ? item.outcome : item.state;
  const next = 'blocker' in item ? ` Next: ${sentence(item.blocker.next)}` : '';
  return `Volume ${item.subject}: ${state}: ${sentence(explain(item))}${next}`;
}

function sentence(text: string): string {
  return text.endsWith('.') ? text : `${text}.`;
}
