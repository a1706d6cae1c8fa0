import pLimit from 'p-limit';
import { loadSettings } from '../config/settings.ts';
import { InputError, RefusedError } from '../util/errors.ts';
import { CALLS_AT_ONCE, withClient } from '../work/connection.ts';
import { canonicalName } from '../work/find-work.ts';
import { isOwedBy, OWED_KINDS, readOwed } from '../work/owed.ts';
import { dismiss } from '../work/owed-markers.ts';
import { fullName } from '../work/short-ids.ts';
import { type CommonOptions, consentOf, operator } from './options.ts';
import { EXIT, type ExitCode, print } from './output.ts';

interface DismissOptions extends CommonOptions {
  reason: string;
  kind?: string;
  dryRun?: boolean;
}

export async function run(what: string | undefined, options: DismissOptions): Promise<ExitCode> {
  const { kind, dryRun = false } = options;
  const consent = consentOf(options.reason);
  if (what === undefined && !kind) throw new InputError('name the item, or give --kind to dismiss all of one kind');
  if (what !== undefined) canonicalName(what);
  if (kind && !OWED_KINDS.some((each) => each === kind)) {
    throw new InputError(`--kind must be one of ${OWED_KINDS.join(', ')}`);
  }
  const settings = loadSettings(options);
  const host = options.host === undefined ? undefined : settings.DEFAULT.host;
  return withClient(
    settings,
    async (client) => {
      const name = what === undefined ? undefined : await fullName(client, what, host);
      const { owed } = await readOwed(client, host);
      const items = owed.filter((item) => (!name || isOwedBy(item, name)) && (!kind || item.kind === kind));
      if (items.length === 0) {
        throw new RefusedError(`"unmoor status" lists nothing of ${name ?? kind} that needs a person`);
      }
      if (!dryRun) await pLimit(CALLS_AT_ONCE).map(items, (item) => dismiss(client, item, consent));
      const verb = dryRun ? 'would be dismissed' : 'dismissed';
      const lines = items.map((item) => `${verb}: ${item.kind}: ${item.subject}: ${item.message}`);
      print(options, { dryRun, dismissed: items }, lines.join('\n'));
      return EXIT.done;
    },
    operator().by,
  );
}
