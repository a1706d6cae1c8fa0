// A guest as a compute host: Debian's nova-compute and libvirtd under systemd, with unmoor from its package.
import { expect } from 'vitest';
import { devicesOf } from '../../host/scenarios/volumes.ts';
import type { Deployment } from '../../support/deployment.ts';
import type { Guest } from '../lab/guest.ts';
import { labRig } from '../lab/rig.ts';
import type { Controller } from './controller/services.ts';
import { APIS, ini, novaSections } from './controller/settings.ts';
import { until } from './until.ts';

const STOCK_DRIVER = 'libvirt.LibvirtDriver';
const NOVA_LOG = '/var/log/nova/nova-compute.log';

/** As Dell and Kolla advise. With `queue`, I/O to a dead map hangs, as in the field reports. */
const MULTIPATH = `defaults {\n  user_friendly_names no\n  find_multipaths off\n}
blacklist {\n  devnode "^vd"\n}\noverrides {\n  no_path_retry queue\n}\n`;

export type ComputeHost = Awaited<ReturnType<typeof prepareComputeHost>>;

/** Starts everything but nova-compute and unmoor. */
export async function prepareComputeHost(guest: Guest, controller: Controller, deployment: Deployment) {
  const [name, rig] = await Promise.all([guest.sh('hostname'), labRig(guest)]);
  const shared = novaSections(controller.ports);
  const settings = ini({
    ...shared,
    DEFAULT: {
      ...shared.DEFAULT,
      my_ip: `10.0.9.${name.at(-1)}`,
      state_path: '/var/lib/nova',
      log_dir: '/var/log/nova',
      cpu_allocation_ratio: 32,
      reserved_host_memory_mb: 0,
      // The servers have no operating system that could answer a power button.
      shutdown_timeout: 0,
    },
    libvirt: {
      cpu_mode: 'none',
      volume_use_multipath: true,
      tb_cache_size: 16,
      live_migration_scheme: 'tcp',
      mem_stats_period_seconds: 0,
    },
    oslo_concurrency: { lock_path: '/var/lib/nova/tmp' },
  });
  for (const service of [...APIS, 'rabbit'] as const) await guest.tunnel(controller.ports[service]);
  await Promise.all([
    guest.configure(deployment),
    guest.write('/etc/nova/nova.conf', settings),
    guest.write('/etc/multipath.conf', MULTIPATH),
    guest.write('/etc/libvirt/libvirtd.conf', 'auth_tcp = "none"\n'),
  ]);
  await guest.sh(`install -D -o nova /dev/null ${NOVA_LOG}; chown nova /var/log/nova
    multipathd reconfigure; systemctl start libvirtd-tcp.socket libvirtd`);

  const novaLog = () => guest.sh(`cat ${NOVA_LOG}`);

  async function heartbeats() {
    const [row] = await controller.query(`SELECT report_count FROM nova.services WHERE host = '${name}'`);
    return Number(row?.report_count ?? 0);
  }

  /** Its first heartbeat comes once it has reported its resources and listens for work. */
  async function startNova() {
    const before = await heartbeats();
    await guest.sh('systemctl start nova-compute');
    await until(async () => {
      expect(await heartbeats(), `the heartbeats of ${name}`).toBeGreaterThan(before);
      expect(await controller.query(`SELECT id FROM nova_api.host_mappings WHERE host = '${name}'`)).not.toEqual([]);
    });
  }
  const stopNova = () => guest.sh('systemctl kill --signal KILL nova-compute || true; systemctl stop nova-compute');

  return {
    name,
    guest,
    rig,
    devicesOf: (volume: { wwid: string }) => devicesOf(rig, volume),
    untilGone: (volume: { wwid: string }) =>
      until(async () => expect(await devicesOf(rig, volume)).toEqual({ disks: [], map: undefined })),
    novaLog,
    startNova,
    stopNova,
    /** The steps of docs/install.md, but for the restart of nova-compute. */
    installUnmoor: () =>
      guest.sh(`systemctl enable --now unmoor-host
        unmoor hook install nova
        sed -i s/${STOCK_DRIVER}/unmoor.UnmoorDriver/ /etc/nova/nova-compute.conf`),
    /** A process on the host opens the volume's map. */
    hold: async (volume: { wwid: string }) => rig.open((await devicesOf(rig, volume)).map.name),
  };
}
