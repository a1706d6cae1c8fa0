// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the strings are source code
import { type Mutant, takeOut } from './mutant.ts';

const within =
  (test: string, built = false) =>
  (guard: string, file: string, from: string, to: string, name: string): Mutant => ({
    guard,
    file: file.includes('/') ? file : `src/openstack/${file}.ts`,
    change: [from, to],
    caughtBy: [test, '-t', name],
    built,
  });
const client = within('test/cloud/clients.test.ts');
const rollback = within('test/cloud/rollback.test.ts', true);
const hook = within('test/cloud/cinder-hook.test.ts', true);
const realHook = within('test/openstack/real-cinder-hook.test.ts', true);
const [FLOW, HOOK] = ['workflows/rollback-instance.ts', 'src/service/cinder-hook.ts'];

// biome-ignore format: a table
takeOut([
  client("truth: only the service's own 404 means gone", 'keystone', ' && this.fault.includes(id)', '', 'never read as'),
  client("truth: an unmap needs Cinder's own answer", 'cinder', 'answer.read(z.object({ attachments: z.array(z.unknown()) }))', 'answer.expectSuccess()', 'never read as'),
  client('truth: a region is not guessed', 'keystone', 'regions.length > 1', 'false', 'never guessed'),
  client('truth: a list is read to its end', 'cinder', 'if (page.length === 0)', 'if (page.length === 0 || marker)', 'several pages'),
  client("truth: Nova's 404 counts only for an admin", 'rollback-plan', 'nova.computeHosts()', 'nova.computeHosts().catch(() => [])', 'other projects'),
  client('data: a volume that Cinder offers stays', 'cinder-check', 'volume && !isBeingDeleted(volume)', 'false', 'a volume that is'),
  client("data: another cloud's Cinder has no say", 'cinder-check', "seen || cinderTold || cinderCheck === 'skipped'", 'true', 'does not know'),
  client("data: a migrated volume's device stays", 'cinder-check', 'if (heir)', 'if (false)', 'migrat'),
  client('data: the record of a volume that was reset stays', 'cinder-delete', 'if (!isBeingDeleted(volume))', 'if (false)', 'was reset'),
  client('data: a build in progress is not a failed one', 'standing', "server.vmState === 'error' && server.taskState === null", 'true', 'counts as'),
  client('data: a failed reboot is not a failed delete', 'standing', "actions[0]?.action === 'delete'", 'true', 'counts as'),
  client('identity: no unmap from a host that is not known', 'rollback-plan', 'request && !host', 'false', 'a plan pins'),
  client("secrets: Keystone's complaints are not quoted", 'keystone', 'answered ${status} and no token', 'answered ${text}', 'without the password'),
  rollback('order: no unmap without a finished detach', FLOW, "else if (end.state !== 'done') return end;\n    else detached", "else if (end.state !== 'done') continue;\n    else detached", 'superseded detach'),
  rollback('truth: leftovers are cleared', FLOW, 'const site of detached', 'const site of []', 'Nova has forgotten'),
  rollback('truth: the array has the last word', FLOW, 'deletesFromArray(job.volume, arrays)', 'false', 'driver leaked'),
  rollback('data: an unknown flag keeps the volume', FLOW, '!volume.deleteOnTermination', 'volume.deleteOnTermination === false', 'Nova has forgotten'),
  rollback('stale: the instance is checked before an unmap', 'rollback-steps', 'if (revived) return revived;\n  signal', 'signal', 'once the instance is running again'),
  rollback('stale: the instance is checked before a delete', 'rollback-steps', 'if (revived) return revived;\n  return', 'return', 'nothing is deleted'),
  rollback('stale: a reboot in between counts', 'rollback-steps', 'standing.lastUse !== lastUse', 'false', 'was rebooted'),
  rollback('stale: a skipped host must still be down', 'rollback-steps', 'skippedHost && !(', 'false && !(', 'has come back'),
  rollback('stale: a superseded detach stops the other volumes', FLOW, 'untilRevived.cancel();', '', 'superseded detach'),
  hook('resumption: no return without acceptance', HOOK, 'await this.#temporal(() => submit(this.#client, work));', '', 'replay joins'),
  hook('identity: a name that may be reused is waited for', HOOK, 'final && ', '', 'failed create'),
  hook('never silent: an unconfigured array fails the delete', HOOK, 'arraysOf(this.#context.settings).select(array);', '', 'could never'),
  hook('truth: a cancelled delete is not a done one', HOOK, "item.state !== 'done'", 'false', 'cancelled'),
  hook("data: a queued volume's snapshot stays", HOOK, 'if (!queued)', 'if (true)', 'snapshot is held'),
  realHook('data: the hook passes a refusal on', HOOK, "check.verdict === 'refused'", 'false', 'masked'),
]);
