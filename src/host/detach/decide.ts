// Whether a volume may be removed, and in what manner. Pure functions of a survey.

import type { Ended, Held } from '../../contract/job.ts';
import { hasLiveMap, mappingsOf } from '../topology/footprint.ts';
import type { DomainDisk } from '../topology/libvirt.ts';
import type { Survey } from '../topology/survey.ts';
import type { Mapping } from '../topology/sysfs.ts';
import { isDisowned, judgedAs } from '../topology/verdicts.ts';
import {
  awaitsSharers,
  done,
  guestRunning,
  hostDisk,
  inUse,
  noUsablePath,
  otherInstance,
  pathUnsure,
  stillExported,
  wwidClash,
} from './blockers.ts';
import { awaitedSharers, hasUsablePath, isProbe, isSafeToClose, useOf } from './use.ts';

export interface DetachTerms {
  instance?: string;
  forcer?: 'operator' | 'hook';
  /** Nova has just told the guest to let go of the disk. */
  guestIsLeaving?: boolean;
  multiattach?: boolean;
  leftoversOnly?: boolean;
  byAddress?: boolean;
  provenDead?: boolean;
}

export type Manner =
  /** Nothing uses it. */
  | 'remove'
  /** Only probes have it, and they would wait for ever. Their reads are failed. */
  | 'release'
  /** It is to be cut off from its users. */
  | 'quarantine';

export type DetachDecision =
  | { kind: Manner }
  /** Whoever touches a suspended mapping hangs, and so would never let go of it. */
  | { kind: 'resume'; mappings: Mapping[] }
  | Held
  | Ended;

/** The hook's force is a policy, which is not enough for a volume that is known only by its address. */
export function isForced({ forcer, byAddress }: DetachTerms): boolean {
  return forcer === 'operator' || (forcer === 'hook' && !byAddress);
}

export function decide(survey: Survey, terms: DetachTerms): DetachDecision {
  if (survey.hostsOwn) return hostDisk(survey.hostsOwn);
  if (survey.reassignedPaths.some((disk) => survey.twins.includes(disk))) {
    return wwidClash(survey.wwid, [...survey.paths, ...survey.twins], 'one map');
  }

  // Waiting would leave the detach armed: a suspend closes the disk, and a resume does not connect it again.
  const guest = runningGuest(survey, terms.instance);
  const mayOutlastGuest = terms.forcer !== 'operator' && (terms.guestIsLeaving || isForced(terms));
  if (guest && !mayOutlastGuest) return guestRunning(survey, guest);

  const others = othersUsing(survey, terms);
  if (others.length > 0) {
    return terms.multiattach ? done('kept', `it stays for ${others.join(', ')}`) : otherInstance(survey.wwid, others);
  }

  const [serving] = judgedAs(survey, 'ours', 'not-ready');
  if (terms.leftoversOnly && serving) return stillExported(serving);

  const suspended = mappingsOf(survey).filter((mapping) => mapping.suspended);
  if (suspended.length > 0 && judgedAs(survey, 'foreign', 'unsure').length === 0) {
    return { kind: 'resume', mappings: suspended };
  }

  const use = useOf(survey);
  const forced = isForced(terms);
  const inUseHere = (): Held =>
    hasUsablePath(survey) ? inUse(survey, use !== 'vital' && !guest) : noUsablePath(survey);
  if (use === 'vital' || (use === 'open' && !forced)) return inUseHere();
  const unsure = judgedAs(survey, 'unsure');
  if (unsure.length > 0) return pathUnsure(unsure);
  const hasDeadPath = judgedAs(survey, 'dead').length > 0;
  if (terms.leftoversOnly && !terms.provenDead && hasDeadPath) return noUsablePath(survey);
  if (use === 'open') return { kind: 'quarantine' };

  // A layer keeps the device beneath it open, so pages written to that device may still be dirty.
  const mayBeDirty = survey.layers.length > 0 && !survey.quarantined && !hasUsablePath(survey) && hasDeadPath;
  if (mayBeDirty && !terms.provenDead) return forced ? { kind: 'quarantine' } : noUsablePath(survey);

  const awaited = awaitedSharers(survey);
  if (awaited.length > 0 && isSafeToClose(survey)) return awaitsSharers(awaited);

  if (use === 'none') return { kind: 'remove' };
  // A probe of a map that serves no I/O queues for ever, and holds nothing of value.
  return hasLiveMap(survey) && !hasUsablePath(survey) ? { kind: 'release' } : inUseHere();
}

/** The requester's own domain, if it runs with the volume open. One that has been killed is past harming. */
function runningGuest({ domains, users, killed }: Survey, requester: string | undefined): DomainDisk | undefined {
  const isOpen = users.some((user) => user.kind === 'process' && !isProbe(user) && !killed.includes(user.pid));
  return isOpen ? domains.find(({ instance, running }) => running && instance === requester) : undefined;
}

/** Nova disconnects before it undefines, so the requester's own domain does not count. */
function othersUsing({ instances, domains, verdicts }: Survey, terms: DetachTerms): string[] {
  // Some of Nova's flows unmap a volume with no disconnect, and so leave its record behind.
  const isLeftover = terms.leftoversOnly && (terms.provenDead || Object.values(verdicts).every(isDisowned));
  const others = new Map((isLeftover ? [] : instances).map((instance) => [instance, `instance ${instance}`]));
  for (const { instance, domain } of domains) others.set(instance, `instance ${instance} (domain ${domain})`);
  if (terms.instance) others.delete(terms.instance);
  return [...others.values()];
}
