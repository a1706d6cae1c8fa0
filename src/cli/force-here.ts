// Forcing a detach on this very host, through its worker, when Temporal does not answer.
import { z } from 'zod';
import { loadSettings } from '../config/settings.ts';
import { isThisMachine } from '../config/this-machine.ts';
import { type DetachInput, subjectOf } from '../contract/detach-request.ts';
import { type Force, type Item, isOpen, overallState } from '../contract/report.ts';
import { unfinishedDetaches } from '../nova-hook/journal.ts';
import { operatorSocketPath } from '../nova-hook/operator-socket.ts';
import { askWorker } from '../roles/self-report.ts';
import { UnavailableError } from '../util/errors.ts';
import { note } from '../util/terminal.ts';
import { TemporalUnreachable } from '../work/connection.ts';
import { canonicalName, selectItems } from '../work/find-work.ts';
import { exitOf, formatItems } from './follow.ts';
import type { WorkOptions } from './options.ts';
import { type ExitCode, print, worstExit } from './output.ts';

const report = z.object({ items: z.array(z.custom<Item>()) });

/** Rethrows `error`, unless Temporal never had the request and it is about this machine. */
export async function forceHere(
  error: unknown,
  options: WorkOptions,
  inputsOf: () => DetachInput[],
): Promise<ExitCode> {
  const own = loadSettings({ config: options.config });
  const isHere = options.host === undefined || isThisMachine(options.host, own);
  if (!(error instanceof TemporalUnreachable) || options.dryRun || !isHere) throw error;
  const path = operatorSocketPath(own);
  const inputs = inputsOf();
  if (inputs.length === 0) {
    const advice = 'Without it, run this on the compute host: unmoor detach INSTANCE --wwid WWID --force --reason TEXT';
    throw new UnavailableError(`${error.message}\nThis machine has no such detach of Nova's on disk. ${advice}`);
  }
  const items: Item[] = [];
  for (const input of inputs) {
    const reply = await askWorker(path, input, report);
    if (!reply) throw new UnavailableError(`${error.message}\nNo host worker answers on this machine either.`);
    items.push(...reply.items.map((item) => ({ ...item, forced: input.force })));
  }
  const warning =
    "Temporal does not answer, so this host's worker ran the detach. It is recorded when Temporal is back";
  print(options, { state: overallState(items), workflows: [], items, warning }, formatItems(items));
  note(`unmoor: ${warning}`);
  return worstExit(items.map(exitOf));
}

/** Nova's requests that were left blocked, each cut down to the volumes that WHAT names. */
export function blockedOnDisk(what: string, options: WorkOptions, force: Force): DetachInput[] {
  const byTicket = new Map<string, DetachInput>();
  for (const { input, ...detach } of unfinishedDetaches(loadSettings({ config: options.config }))) {
    const subjects = selectItems(detach, canonicalName(what)).flatMap((item) => (isOpen(item) ? item.subject : []));
    const volumes = input.volumes.filter((volume) => subjects.includes(subjectOf(volume)));
    if (volumes.length > 0) byTicket.set(input.ticket, { ...input, volumes, force });
  }
  return [...byTicket.values()];
}
