import { type Mutant, takeOut } from './mutant.ts';

const worker = (guard: string, file: string, from: string, to: string, name: string): Mutant => ({
  guard,
  file: `src/service/nova/${file}.ts`,
  change: [from, to],
  caughtBy: ['test/nova/hook.test.ts', '-t', name],
  built: true,
});
const hook = (guard: string, file: string, from: string, to: string): Mutant => ({
  guard,
  file: `hooks/unmoor_hooks/${file}.py`,
  change: [from, to],
  caughtBy: ['test/system/hooks.test.ts', '-t', 'native threads'],
});
const root = (guard: string, from: string, to: string): Mutant => ({
  guard,
  file: 'src/host/shared-dir.ts',
  change: [from, to],
  caughtBy: ['test/host/shared-files.test.ts'],
});

// biome-ignore format: a table
takeOut([
  hook('stale: a connect raises the generation', 'records', 'record["generation"] += 1', 'pass'),
  hook('stale: a connect takes the lock', 'files', 'fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, WHOLE_FILE)', 'fcntl.lockf(descriptor, fcntl.LOCK_EX)'),
  hook('stale: a connect that a detach overlapped is repeated', 'nova_volumes', 'self._claim(info, undo) >= began', 'self._claim(info, undo) < 0'),
  hook('identity: a quarantined WWID is refused', 'nova_volumes', 'if openers and sysfs.is_quarantined(wwid)', 'if False'),
  hook('truth: no worker is no success', 'nova_volumes', 'if operation.flow in CAN_FAIL', 'if False'),
  hook('truth: a surprise is no success', 'nova_volumes', 'if verdict not in ("clean", "proceed", "fail")', 'if False'),
  hook('identity: a failed connect takes no volume that has a user', 'nova_volumes', 'if not self._records.read(volume_id(info))["instances"]', 'if True'),
  root('root: no link is followed to a directory', 'O_PATH | O_DIRECTORY | O_NOFOLLOW', 'O_PATH | O_DIRECTORY'),
  root('root: no link is followed to a file', 'open(join(dir.path, name), O_PATH | O_NOFOLLOW)', 'open(join(dir.path, name), O_PATH)'),
  root("root: a link in Nova's directory is not the operator's", '(parent.mode & 0o022) !== 0', 'false'),
  hook('secrets: CHAP stays in Nova', 'nova_volumes', ' if "auth" not in key', ''),
  worker('truth: a blocked delete fails', 'flows', "FLOWS[flow].repeat ? 'fail' : 'proceed'", "'proceed'", 'a blocked delete fails'),
  worker('truth: clean means every volume', 'progress', 'all.length === subjects.length', 'all.length > 0', 'one held volume of two'),
  worker('truth: superseded is not clean', 'flows', ' && passedOn(item)', '', 'a superseded delete'),
  worker('data: a delete never quarantines', 'messages', 'policy.quarantine ? { reason: policy.quarantine, by, automatic: true } : undefined', '{ reason: flow, by }', 'a blocked delete fails'),
  worker('data: a recent user stays on the record', 'stale-records', ' && connectedAt < hookLoadedAt()', '', 'another instance on the record'),
  worker('identity: a clean-up forces the workflow that it joins', '../work', 'force && { name: FORCE_SIGNAL, input: force }', 'undefined', 'joins a parked detach'),
  worker('stale: stock Nova withdraws open detaches', 'upkeep', 'unseen || !nova.hooked', 'unseen', 'outlasts a restart'),
  worker('stale: an old quarantine takes only leftovers', 'upkeep', 'unseen || !nova.hooked', '!nova.hooked', 'a spooled quarantine'),
]);
