// Whether each backend's deletes really go through the hook. The running hooks are asked, through the worker.
import { z } from 'zod';
import { type HookReport, hookReport } from '../cinder-hook/messages.ts';
import { cinderHookSocketPath } from '../cinder-hook/server.ts';
import type { Settings } from '../config/settings.ts';
import type { Backend } from '../contract/backends.ts';
import { readCinderConf } from '../openstack/cinder-conf.ts';
import { askWorker } from '../roles/self-report.ts';
import { type CheckResult, fail, ok, warn } from './check.ts';
import { socketFault } from './hook-socket.ts';
import { reinstall, staleHook } from './shipped-hooks.ts';

const HOOKS = 'unmoor_hooks.cinder_driver';
const CINDERS = 'cinder.volume.drivers.dell_emc';
const RESTART = 'restart cinder-volume';

/** For each protocol, the hook's class and Cinder's own, with the name that it had before Stein. */
const DRIVERS = [
  {
    hook: `${HOOKS}.PowerMaxISCSIDriver`,
    stock: [`${CINDERS}.powermax.iscsi.PowerMaxISCSIDriver`, `${CINDERS}.vmax.iscsi.VMAXISCSIDriver`],
  },
  {
    hook: `${HOOKS}.PowerMaxFCDriver`,
    stock: [`${CINDERS}.powermax.fc.PowerMaxFCDriver`, `${CINDERS}.vmax.fc.VMAXFCDriver`],
  },
  { hook: `${HOOKS}.PowerMaxNVMETCPDriver`, stock: [`${CINDERS}.powermax.nvme_tcp.PowerMaxNVMETCPDriver`] },
];

const hookFor = ({ driver }: Backend): string | undefined => DRIVERS.find(({ stock }) => stock.includes(driver))?.hook;

export async function cinderHook(settings: Settings, cinderConf: string): Promise<CheckResult[]> {
  const { backends, faults } = readCinderConf(cinderConf);
  const path = cinderHookSocketPath(settings);
  const fault = await socketFault(path, settings.cinder_hook.group, 'cinder', 'control');
  const expected = backends.filter((backend) => !hookFor(backend)).map(({ name }) => name);
  const rollCall = { format: 1, action: 'roll-call', backends: expected };
  const answer = await askWorker(path, rollCall, z.object({ hooks: z.array(hookReport) }));
  return [
    ...faults.map(({ message }) => fail(message, `Correct that section, and ${RESTART}.`)),
    ...backends.map((backend) => {
      const report = answer?.hooks.find((hook) => hook.backend === backend.name);
      return report ? running(backend, report) : notRunning(backend, path, fault);
    }),
  ];
}

function running(backend: Backend, { array, cinder, misfits, hook: fingerprint }: HookReport): CheckResult {
  const { name, serial } = backend;
  if (misfits.length > 0) {
    return fail(
      `backend ${name} deletes without unmoor, whose hook does not fit Cinder ${cinder}: ${misfits.join('; ')}`,
      `Upgrade unmoor. ${reinstall('cinder')}`,
    );
  }
  if (array !== serial) {
    return fail(`backend ${name} runs on array ${array}, and cinder.conf says ${serial}`, `Correct it, or ${RESTART}.`);
  }
  const hook = hookFor(backend);
  if (hook) return warn(`backend ${name} queues its deletes only until cinder-volume restarts`, select(hook));
  const stale = staleHook('cinder', `backend ${name}`, fingerprint);
  return stale ?? ok(`backend ${name} queues its deletes, in Cinder ${cinder}`);
}

function notRunning(backend: Backend, path: string, socketFault: CheckResult | undefined): CheckResult {
  const { name, driver } = backend;
  const hook = hookFor(backend);
  if (hook) return warn(`backend ${name} deletes without unmoor`, select(hook));
  if (!DRIVERS.some((known) => known.hook === driver)) {
    return fail(
      `backend ${name} has volume_driver = ${driver}, which is neither Cinder's class nor the hook's`,
      "Correct its spelling, and keep its protocol. docs/cinder-hook.md lists the hook's classes.",
    );
  }
  return (
    socketFault ??
    fail(
      `backend ${name} selects the hook, but no cinder-volume on this machine reports that it has loaded it`,
      `${reinstall('cinder')} Then read its log. Its [unmoor] socket must point to ${path}.`,
    )
  );
}

function select(hook: string): string {
  return `In its section, set volume_driver = ${hook}`;
}
