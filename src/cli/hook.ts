// `unmoor hook`: finds each service's Python, and runs the hooks' installer.py with it.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { z } from 'zod';
import { CINDER_VOLUME, filesOfProcess, mergeFiles, NOVA_COMPUTE } from '../config/oslo.ts';
import { type CheckResult, fail } from '../doctor/check.ts';
import { HOOKED_SERVICES, type HookedService, shippedHooks } from '../doctor/shipped-hooks.ts';
import { HOOK_DRIVER } from '../nova-hook/nova-process.ts';
import { InputError, RefusedError, validate } from '../util/errors.ts';
import { ifReadable } from '../util/files.ts';
import type { CommonOptions } from './options.ts';
import { EXIT, type ExitCode, print } from './output.ts';
import { findPython, KOLLA_BIN, namedPython, type Python, runningService } from './service-python.ts';

const ACTIONS = ['install', 'check', 'remove'] as const;
type Action = (typeof ACTIONS)[number];

const SERVICES = {
  nova: { ...NOVA_COMPUTE, driverOption: 'compute_driver' },
  cinder: { ...CINDER_VOLUME, driverOption: 'volume_driver' },
};
/** Debian and Ubuntu set the driver there, and it is read after nova.conf. */
const DEBIAN_NOVA_CONF = '/etc/nova/nova-compute.conf';

const installerReply = z.union([
  z.object({ state: z.enum(['ok', 'skipped']), message: z.string() }),
  z.object({ state: z.literal('fail'), message: z.string(), fix: z.string() }),
]);

interface Target {
  service: HookedService;
  python: Python;
  /** The service's arguments, if it is running. */
  args: string[];
}

type Outcome = CheckResult & { service: HookedService; python: string; next?: string };

export async function run(
  verb: string,
  named: string | undefined,
  options: CommonOptions & { python?: string },
): Promise<ExitCode> {
  const action = validate(z.enum(ACTIONS), verb, 'the action');
  const services = named === undefined ? HOOKED_SERVICES : [validate(z.enum(HOOKED_SERVICES), named, 'the service')];
  const targets = findTargets(services, options.python);
  if (action === 'remove') targets.forEach(requireUnselected);

  const outcomes: Outcome[] = [];
  for (const target of targets) outcomes.push(await act(action, target));
  // With --python, only that Python can say which of the services it has.
  const hooks = outcomes.filter(({ state }) => state !== 'skipped' || options.python === undefined);
  if (hooks.length === 0) throw new InputError(outcomes.map(({ message }) => message).join(', and '));
  print(options, { hooks }, hooks.map(describe).join('\n'));
  return hooks.every(({ state }) => state === 'ok') ? EXIT.done : EXIT.failed;
}

function findTargets(services: readonly HookedService[], given: string | undefined): Target[] {
  const targets = services.flatMap((service) => {
    const running = runningService(SERVICES[service]);
    const python = given === undefined ? findPython(SERVICES[service], running) : namedPython(given);
    return python ? [{ service, python, args: running?.args ?? [] }] : [];
  });
  if (targets.length > 0) return targets;
  const programs = services.map((service) => SERVICES[service].program).join(' or ');
  throw new InputError(
    `no ${programs} is running here, on PATH or in ${KOLLA_BIN}. Give its Python with --python. For a service in a container, run this where its image is built.`,
  );
}

/** The hook's driver class, if the service's configuration names one. */
function selectedHook({ service, args }: Target): string | undefined {
  const sections = [...mergeFiles(filesOfProcess(SERVICES[service], args)).values()];
  const drivers = sections.flatMap((options) => options.get(SERVICES[service].driverOption)?.at(-1) ?? []);
  return drivers.find((driver) => driver === HOOK_DRIVER || driver.startsWith('unmoor_hooks.'));
}

/** Without its driver, the service would not start again. */
function requireUnselected(target: Target): void {
  const { program, driverOption } = SERVICES[target.service];
  const selected = selectedHook(target);
  if (!selected) return;
  throw new RefusedError(
    `${program} still has ${driverOption} = ${selected}. Put its own driver back and restart it, then run this again.`,
  );
}

async function act(action: Action, target: Target): Promise<Outcome> {
  const { service, python } = target;
  const installer = join(shippedHooks(), 'installer.py');
  // Importing the service must leave nothing behind: no bytecode, and no cache of its entry points.
  const args = [...python.options, '-B', installer, action, service];
  const ran = await execa(python.path, args, { env: { XDG_CACHE_HOME: '/dev/null' }, reject: false });
  const about = { service, python: python.path };
  const reply = ran.failed ? undefined : parseReply(ran.stdout);
  if (!reply) {
    const cause = ran.stderr.trim().split('\n').at(-1) || 'it gave no answer';
    const fix = "Give the service's Python, 3.9 or later, with --python.";
    return { ...about, ...fail(`${python.path} cannot run the hook's installer: ${cause}`, fix) };
  }
  return { ...about, ...reply, next: action === 'install' && reply.state === 'ok' ? nextStep(target) : undefined };
}

function parseReply(output: string): CheckResult | undefined {
  try {
    return installerReply.parse(JSON.parse(output.split('\n').at(-1) ?? ''));
  } catch {
    return undefined;
  }
}

function nextStep(target: Target): string {
  const { service } = target;
  const novaConf = existsSync(DEBIAN_NOVA_CONF) ? DEBIAN_NOVA_CONF : 'nova.conf';
  const select = {
    nova: `compute_driver = ${HOOK_DRIVER} in ${novaConf}`,
    cinder: "the backend's volume_driver as in docs/cinder-hook.md",
  };
  const configure = ifReadable(() => selectedHook(target)) ? '' : ` set ${select[service]},`;
  return `Run "unmoor hook check ${service}",${configure} and restart ${SERVICES[service].program}.`;
}

function describe(outcome: Outcome): string {
  const lines = [`${outcome.service} (${outcome.python}): ${outcome.message}`];
  if ('fix' in outcome) lines.push(`  Fix: ${outcome.fix}`);
  if (outcome.next) lines.push(`  Next: ${outcome.next}`);
  return lines.join('\n');
}
