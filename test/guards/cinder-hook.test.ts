import { type Mutant, takeOut } from './mutant.ts';

const within =
  (test: string, prefix = '') =>
  (guard: string, file: string, from: string, to: string, name: string): Mutant => ({
    guard,
    file,
    change: [from, to],
    caughtBy: [test, '-t', `${prefix}(${name})`],
    built: true,
  });
const worker = within('test/cloud/cinder-hook.test.ts');
const real = within('test/openstack/real-cinder-hook.test.ts', '2025.*');
const doctor = within('test/system/doctor.test.ts');
const [HOOK, DRIVER] = ['src/service/cinder-hook.ts', 'hooks/unmoor_hooks/cinder_driver.py'];

// biome-ignore format: a table
takeOut([
  worker('resumption: no return without acceptance', HOOK, 'await this.#queue.add(work, device, request.expiresAt);', '', 'replay joins'),
  worker('identity: a name that may be reused is not queued', HOOK, " && status !== 'creating'", '', 'nothing is queued'),
  worker('data: a volume whose record stays is not queued', HOOK, "standing === 'kept'", 'false', 'nothing is queued'),
  worker('stale: a request that the hook gave up on is not queued', HOOK, ', request.expiresAt', '', 'nothing is queued'),
  worker('never worse: a worker that cannot reach the array hands over', HOOK, "check.verdict === 'unable'", 'false', 'backend has'),
  worker('never worse: no thread waits without end', HOOK, 'waitedSeconds * 1000 >= this.#context.settings.cinder_hook.max_wait', 'false', 'max_wait'),
  worker('truth: a cancelled delete is not a done one', HOOK, '!isOpen(item)', 'false', 'cancelled'),
  worker('data: a reset ends a delete that cannot ask Cinder', HOOK, '!(await this.#canAskCinder())', 'false', 'a reset'),
  worker("data: a queued volume's snapshot stays", HOOK, 'if (!workflowId)', 'if (true)', 'snapshot is held'),
  real('data: the hook passes a refusal on', HOOK, "check.verdict === 'refused'", 'false', 'masked'),
  real('truth: the flag is read by its new name', 'hooks/unmoor_hooks/cinder_fit.py', '"failedover", ', '"failover", ', 'no write refused'),
  real('truth: an array that is silent has not lost the snapshot', DRIVER, 'if self.common.rest.get_array_detail(self._array()):', 'if True:', 'Unisphere is down|worker is down too'),
  real('data: a reset volume is not marked for deletion again', DRIVER, 'and status() not in BEING_DELETED', 'and False', 'with wait'),
  doctor('truth: a hook that does not fit is not a working one', 'src/doctor/cinder-hook.ts', 'misfits.length > 0', 'false', 'does not fit'),
  doctor("truth: the running worker's settings count", 'src/doctor/running-settings.ts', 'differing.length === 0', 'true', 'other settings'),
]);
