import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Settings } from '../config/settings.ts';
import type { Host } from '../host/host.ts';
import { linuxMachine } from '../host/linux/machine.ts';
import { Records } from '../host/records.ts';
import { readLockPath } from '../openstack/nova-conf.ts';

/** Where Nova's install guides put it. */
const USUAL_LOCK_PATH = '/var/lib/nova/tmp';

/** The host that this process runs on, or the simulated one that its settings name. Close its machine when done. */
export async function localHost(settings: Settings): Promise<Host> {
  const { simulator, libvirt_dirs, park_after } = settings.host;
  return {
    name: settings.DEFAULT.host,
    machine: simulator ? (await import('../sim/host.ts')).simulatedMachine(simulator) : linuxMachine(),
    records: new Records(settings.DEFAULT.state_dir),
    osBrickLock: join(lockPathOf(settings), 'os-brick-connect_volume'),
    libvirtDirs: libvirt_dirs,
    parkAfterMs: park_after,
  };
}

export function lockPathOf({ host, DEFAULT }: Settings): string {
  const configured = host.lock_path ?? (existsSync(host.nova_conf) ? readLockPath(host.nova_conf) : undefined);
  const usual = existsSync(USUAL_LOCK_PATH) ? USUAL_LOCK_PATH : join(DEFAULT.state_dir, 'host/locks');
  return configured ?? (process.env.OSLO_LOCK_PATH || usual);
}
