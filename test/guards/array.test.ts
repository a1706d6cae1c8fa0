import { type Mutant, takeOut } from './mutant.ts';

const vmax = (guard: string, file: string, from: string, to: string, tests: string, name: string): Mutant => ({
  guard,
  file: `src/vmax/${file}.ts`,
  change: [from, to],
  caughtBy: [`test/vmax/${tests}.test.ts`, '-t', name],
});

const served = (guard: string, file: string, from: string, to: string, tests: string, name: string): Mutant => ({
  ...vmax(guard, file, from, to, tests, name),
  file,
  built: true,
});

// biome-ignore format: a table
takeOut([
  vmax("identity: another volume's identifier stops a write", 'identity', "whose !== 'other'", 'true', 'teardown', 're-issued'),
  vmax('identity: so does a missing one', 'guard', "seen.kind === 'unidentified' || ", '', 'teardown', 'name is cleared'),
  vmax("identity: a batch member's check is fresh", 'group-batches', 'Date.now() - checkedAt <= CHECK_KEEPS_MS', 'true', 'teardown', 'checked again'),
  vmax('identity: a lookup takes whole identifiers', 'identity', 'volume?.identifier?.toLowerCase() === identifier.toLowerCase()', 'true', 'inspect', 'every page'),
  vmax('identity: two matches are refused', 'inspect', 'hits.length > 1', 'false', 'inspect', 'two matches'),
  vmax("identity: a migration's other half stays", 'inspect', ' && !swapped', '', 'inspect', 'after a migration'),
  vmax('identity: generations take turns', 'array', 'snapId === undefined || ', 'snapId === undefined ? `x` + Math.random() : ', 'teardown', 'generations shift'),
  vmax("identity: another volume's snapshot is never ended by generation", 'teardown', 'ref.source !== step.target.device && ref.snapId === undefined', 'false', 'teardown', 'by generation'),
  vmax('identity: a backup catches up first', 'failover', 'if (server === this.#trusted) return connection', 'return connection', 'unisphere', 'stale view'),
  vmax("truth: only Unisphere's own 404 counts", 'connection', 'status === 404 && errorReply.safeParse(json).success', 'status === 404', 'teardown', "proxy's 404"),
  vmax('truth: a 404 needs a second witness', 'identity', '.includes(device)) {', '.includes()) {', 'unisphere', 'alone is not'),
  vmax('truth: a page is no acknowledgement', 'connection', ' && reply.json !== undefined', '', 'unisphere', 'sign-in'),
  vmax('truth: a delete is confirmed', 'teardown', 'if (!volume || ', 'if (true || ', 'teardown', 'not confirmed'),
  vmax('truth: an unlisted session is not none', 'inspect', 'own && !origin', 'false', 'unisphere', 'snapshot list'),
  vmax('truth: a mistyped device is not gone', 'inspect', 'others.length === 0', 'true', 'inspect', 'mistyped'),
  vmax('data: a masked volume stays', 'plan', ' || groups.some((group) => group.masked)', '', 'inspect', 'shows no path'),
  vmax('data: so does one whose group has just been masked', 'plan', 'volume.exported || ', '', 'teardown', 'its group is masked'),
  vmax('data: so does one that has joined a group', 'guard', ' || moved', '', 'teardown', 'joins a group'),
  vmax('data: a paired volume stays', 'plan', 'volume.rdfGroups.length > 0', 'false', 'teardown', 'paired'),
  vmax('data: an unmanaged volume stays', 'plan', "volume.groups.includes(UNMANAGED_GROUP)", 'false', 'inspect', 'volume-unmanaged'),
  vmax('data: a bare uuid is not looked up', 'inspect', 'return unmanaged ?', 'return false ?', 'inspect', 'bare uuid'),
  vmax("data: a user's snapshot stays", 'snapvx', 'isTemporary(snapshot) && !snapshot.secured', '!snapshot.secured', 'teardown', "user's snapshot"),
  vmax('data: a target is whole before it is unlinked', 'teardown', ' || !isWhole(found.link)) return', ') return', 'teardown', 'not whole'),
  vmax('data: a copy is not whole for being defined', 'snapvx', ' && (copy === false || percentageCopied === 100)', '', 'inspect', 'link'),
  vmax('data: nothing that is built on is forced', 'plan', 'origin !== undefined && snapshots.length === 0', 'origin !== undefined', 'inspect', 'built on'),
  vmax('data: a SnapVX device is not erased', 'teardown', ' || volume.isSource || volume.isTarget', '', 'teardown', 'still a source'),
  vmax('never stale: a write that is not wanted is not sent', 'teardown', 'await step.mayWrite();', '', 'teardown', 'no longer wanted'),
  vmax('secrets: no password goes to an unverified server', 'server', 'verify_certificates: rejectUnauthorized,', 'unset: rejectUnauthorized = false,', 'unisphere', 'whatever cinder.conf says'),
  vmax('a rejected login rests', 'server', 'Date.now() < this.#rejection.until', 'false', 'unisphere', 'tried once'),
  vmax('data: Cinder is asked inside the write slot', 'guard', 'if (!release) return CHANGED;', 'if (!release) return seen.volume;', 'teardown', 'Cinder offers it'),
  vmax('data: a volume that was unmanaged meanwhile stays', 'guard', '!release.bareName', 'false', 'teardown', 'is unmanaged'),
  vmax('data: a stale answer is asked for again', 'guard', 'Math.abs(a.at - b.at) > allowance', 'false', 'teardown', 'went stale'),
  served('data: a half-deleted R1 stays', 'src/vmax/plan.ts', 'if (srdfGroup)', 'if (false)', 'gate', 'R1'),
  served("data: each step's gate asks the real Cinder", 'activities/array.ts', 'grounds && askCinder(access, target, grounds)', '({ bareName: false })', 'gate', 'write slot'),
  served('data: with no cloud, a command deletes nothing', 'src/openstack/cinder-check.ts', "if (cinderCheck === 'required') return { verdict: 'refused', blocker: blockers.noCloud(volumeId) };", '', 'queue', 'cannot be asked'),
  served('data: with no cloud, the hook must confirm', 'src/openstack/cinder-check.ts', "cinderCheck === 'hook' && !cinderTold", 'false', 'workers', 'no way to ask'),
  served('data: a bare name does not outlast a full one', 'activities/array-inspection.ts', 'if (grounds.hadFullName) return', 'if (false) return', 'gate', 'LP 1792888'),
  served("data: another backend's record stays", 'src/openstack/cinder-check.ts', 'if (!volume.array) return', 'if (false) return', 'gate', 'another backend'),
  served("truth: another worker's array is searched too", 'activities/array-inspection.ts', 'arrays.some(isTheirs)', 'false', 'workers', 'whether or not'),
  served('never silent: a handed-over delete parks', 'workflows/delete-vmax-volume.ts', "input.cinderCheck !== 'hook' && ", '', 'delete', 'handed over'),
  served('a pause stops a write', 'activities/array.ts', 'await access.requireRunning(target.array, 1);', '', 'queue', 'between its check'),
]);
