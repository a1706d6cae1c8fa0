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
const [FLOW, VOLUME] = ['workflows/rollback-instance.ts', 'workflows/rollback-volume.ts'];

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
  rollback('order: no unmap without a finished detach', VOLUME, "end.state !== 'done') return end;\n    progress.detaches", "end.state !== 'done') continue;\n    progress.detaches", 'superseded detach'),
  rollback('truth: leftovers are cleared', VOLUME, 'detachedSites(job).slice(progress.cleared)', '[]', 'Nova has forgotten'),
  rollback('truth: the array has the last word', VOLUME, 'deletesFromArray(job.volume, arrays)', 'false', 'driver leaked'),
  rollback('data: an unknown flag keeps the volume', VOLUME, '!volume.deleteOnTermination', 'volume.deleteOnTermination === false', 'Nova has forgotten'),
  rollback('stale: the instance is checked before an unmap', 'rollback-steps', 'if (revived) return revived;\n  signal', 'signal', 'once the instance is running again'),
  rollback('stale: the instance is checked before a delete', 'rollback-steps', 'if (revived) return revived;\n\n', '', 'nothing is deleted'),
  rollback('stale: a reboot in between counts', 'rollback-steps', 'standing.lastUse !== lastUse', 'false', 'was rebooted'),
  rollback('stale: a skipped host must still be down', 'rollback-steps', 'skippedHost && !(', 'false && !(', 'has come back'),
  rollback('stale: a superseded detach stops the other volumes', FLOW, 'untilRevived.cancel();', '', 'superseded detach'),
  rollback('data: delete-on-termination is read again', 'rollback-steps', 'server?.deleteOnTermination.get(volumeId)', 'true', 'is cleared during'),
  rollback("data: an old plan does not speak for a deleted instance", 'rollback-steps', 'planIsFresh || ', 'true || ', 'Nova then deletes'),
  rollback('identity: an instance with no trace is not a deleted one', 'standing', '!server && actions.length === 0', 'false', 'no trace'),
  rollback('truth: an unmap is confirmed', 'rollback-steps', 'left.some(({ id }) => id === attachmentId)', 'false', 'survives its delete'),
]);
