import { randomUUID } from 'node:crypto';
import { dryRunRollback } from '../../workflows/rollback/dry-run.ts';
import { loadSettings, type Settings } from '../config/settings.ts';
import { uuid } from '../contract/names.ts';
import { rollbackRequest } from '../contract/rollback-request.ts';
import { validate } from '../util/errors.ts';
import { withClient } from '../work/connection.ts';
import { submit } from '../work/work.ts';
import { exitOf, follow, formatItems } from './follow.ts';
import { operator, type WorkOptions, waitLimitOf } from './options.ts';
import { type ExitCode, print, worstExit } from './output.ts';

export async function run(named: string, options: WorkOptions): Promise<ExitCode> {
  const instance = validate(uuid, named, 'INSTANCE');
  const waitLimit = waitLimitOf(options);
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
    follow(client, [await submit(client, request)], { ...options, waitLimit }),
  );
}

/** Reads Nova and Cinder with this command's own credentials, and needs no Temporal. */
async function dryRun(settings: Settings, instance: string, options: WorkOptions): Promise<ExitCode> {
  const { required } = await import('../openstack/cloud.ts');
  const { cloudOf } = await import('../openstack/cloud-source.ts');
  const { planRollback } = await import('../openstack/rollback-plan.ts');
  const plan = await planRollback(required(cloudOf(settings)), instance);
  const items = dryRunRollback(instance, plan);
  print(options, { dryRun: true, instance: plan.standing.kind, items }, formatItems(items));
  return worstExit(items.map(exitOf));
}
