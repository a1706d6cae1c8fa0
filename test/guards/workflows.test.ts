import { type Mutant, takeOut } from './mutant.ts';

const within =
  (test: string) =>
  (guard: string, file: string, from: string, to: string, name: string): Mutant => ({
    guard,
    file,
    change: [from, to],
    caughtBy: [test, '-t', name],
    built: true,
  });
const detach = within('test/workflows/detach.test.ts');
const clocks = within('test/system/clocks.test.ts');
const large = within('test/system/large-work.test.ts');

// biome-ignore format: a table
takeOut([
  detach('data: an unknown key forces nothing', 'workflows/forces.ts', 'unknownKey !== undefined && volume === undefined', 'false', 'unclear about its volume'),
  detach('stale: a reset does not send a force again', 'workflows/tracker.ts', 'this.#resetAt === Date.now()', 'false', 'a signal is shown'),
  detach("stale: a reset drops the request's force", 'workflows/tracker.ts', 'this.#forces.delete(subject)', ';', 'the request is shown'),
  detach('stale: a resume drops the force', 'src/service/resume.ts', 'force: _, ...stored', '...stored', 'does not come back'),
  detach('never silent: a signal during an attempt counts', 'workflows/tracker.ts', "missed && patched('missed-signals')", 'false', 'lands during an attempt'),
  detach('truth: volumes with no owner are not "none"', 'workflows/detach-search.ts', 'unowned.length === 0', 'true', 'volumes are unknown'),
  detach("identity: another host's attachment is not this host's", 'src/openstack/rollback-plan.ts', 'attached_host: host });\n  const connections', '});\n  const connections', "through Cinder's attachments"),
  clocks("stale: a request's time is put in the host's clock", 'activities/host-clock.ts', '(inStep ? 0 : leastLead)', '0', 'connected before'),
  clocks('stale: a resume keeps the first time', 'src/service/resume.ts', "input.acceptedAt === 'start'", 'false', 'connected before'),
  detach('resumption: many volumes share a watch', 'workflows/detach-procedure.ts', 'held.size > MANY_VOLUMES', 'false', 'share a watch'),
  large('resumption: a large report is paced', 'workflows/status.ts', 'volumes > MANY_VOLUMES', 'false', 'more held volumes'),
]);
