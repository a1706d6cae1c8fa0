import { randomUUID } from 'node:crypto';
import { keptBecause, nothingToDo } from '../../workflows/rollback/outcomes.ts';
import { loadSettings, type Settings } from '../config/settings.ts';
import { uuid } from '../contract/names.ts';
import type { Item } from '../contract/report.ts';
import { rollbackRequest } from '../contract/rollback-request.ts';
import type { PlannedVolume } from '../openstack/rollback-plan.ts';
import { validate } from '../util/errors.ts';
import { withClient } from '../work/connection.ts';
import { submit } from '../work/work.ts';
import { exitOf, follow, formatItems } from './follow.ts';
import { operator, patienceOf, type WorkOptions } from './options.ts';
import { type ExitCode, print, worstExit } from './output.ts';

export async function run(named: string, options: WorkOptions): Promise<ExitCode> {
  const instance = validate(uuid, named, 'INSTANCE');
  const patience = patienceOf(options);
  const settings = loadSettings(options);
  if (options.dryRun) return dryRun(settings, instance, options);
  const request = rollbackRequest({
    format: 1,
    instance,
    ticket: randomUUID(),
    requestedAt: Date.now(),
    acceptedAt: 'start',
    origin: operator(),
  });
  return withClient(settings, async (client) =>
    follow(client, [await submit(client, request)], { ...options, patience }),
  );
}

/** Reads Nova and Cinder with this command's own credentials, and needs no Temporal. */
async function dryRun(settings: Settings, instance: string, options: WorkOptions): Promise<ExitCode> {
  const { required } = await import('../openstack/cloud.ts');
  const { cloudOf } = await import('../openstack/cloud-source.ts');
  const { planRollback } = await import('../openstack/rollback-plan.ts');
  const { standing, volumes } = await planRollback(required(cloudOf(settings)), instance);
  const items = volumes.length > 0 ? volumes.map(foresee) : [nothingToDo(instance, standing)];
  print(options, { dryRun: true, instance: standing.kind, items }, formatItems(items));
  return worstExit(items.map(exitOf));
}

function foresee(volume: PlannedVolume): Item {
  const { volumeId: subject, attachments, formerSite, refusal } = volume;
  if (refusal) return { subject, state: 'refused', blocker: refusal };
  if (!volume.inCinder && !volume.deleteOnTermination) return { subject, ...keptBecause(volume) };
  const sites = attachments.flatMap(({ site }) => site ?? []);
  const steps = [
    ...sites.map(({ host, forcedDown }) => (forcedDown ? `skip ${host}, which is forced down` : `detach on ${host}`)),
    ...attachments.map(({ id }) => `unmap attachment ${id}`),
    ...[...sites, ...(formerSite ? [formerSite] : [])].flatMap(({ host, forcedDown }) =>
      forcedDown ? [] : `clear leftovers on ${host}`,
    ),
    volume.deleteOnTermination ? 'delete it, unless another instance has it attached' : 'keep it',
  ];
  const outcome = volume.deleteOnTermination ? 'would-delete' : 'would-keep';
  return { subject, state: 'done', outcome, message: `would ${steps.join(', then ')}` };
}
