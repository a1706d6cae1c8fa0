import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { isPresent } from '../config/oslo.ts';
import type { Settings } from '../config/settings.ts';
import type { Host } from '../host/host.ts';
import { linuxMachine } from '../host/machine/linux/machine.ts';
import { Records } from '../host/state/records.ts';
import { readLockPath } from '../openstack/nova-conf.ts';

/** Where Nova's install guides put it. */
const USUAL_LOCK_PATH = '/var/lib/nova/tmp';

/** The host that this process runs on, or the simulated one that its settings name. Close its machine when done. */
export async function localHost(settings: Settings): Promise<Host> {
  const { simulator, libvirt_dirs, park_after } = settings.host;
  let lockPath = novasLockPath(settings);
  return {
    name: settings.DEFAULT.host,
    machine: simulator ? (await import('../sim/host/server.ts')).simulatedMachine(simulator) : linuxMachine(),
    records: new Records(settings.DEFAULT.state_dir),
    // The worker starts before Nova, which may be installed, configured or first run only later.
    get osBrickLock() {
      if (lockPath === undefined) lockPath = novasLockPath(settings);
      return join(lockPath ?? fallbackLockPath(settings), 'os-brick-connect_volume');
    },
    libvirtDirs: libvirt_dirs,
    parkAfterMs: park_after,
  };
}

export function lockPathOf(settings: Settings): string {
  return novasLockPath(settings) ?? fallbackLockPath(settings);
}

export function usesPrivateLock(settings: Settings): boolean {
  return lockPathOf(settings) === privateLockPath(settings);
}

function novasLockPath({ host }: Settings): string | undefined {
  return host.lock_path ?? (isPresent(host.nova_conf) ? readLockPath(host.nova_conf) : undefined);
}

function fallbackLockPath(settings: Settings): string {
  return process.env.OSLO_LOCK_PATH || (existsSync(USUAL_LOCK_PATH) ? USUAL_LOCK_PATH : privateLockPath(settings));
}

function privateLockPath({ DEFAULT }: Settings): string {
  return join(DEFAULT.state_dir, 'host/locks');
}
