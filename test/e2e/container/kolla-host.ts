// The guest as a Kolla compute host: kolla-ansible's containers, by the namespaces and volumes that it gives them.
import { connect } from 'node:net';
import { join } from 'node:path';
import { expect } from 'vitest';
import type { IscsiPort } from '../../host/scenarios/rig.ts';
import { eventually } from '../../host/scenarios/volumes.ts';
import type { Guest } from '../lab/guest.ts';

export const NOVA_ID = 42436;

const STORE = '/var/lib/containers';
const COMPOSE = `DOCKER_HOST=unix:///run/podman/podman.sock ${STORE}/docker-compose -f ${STORE}/kolla-host.compose.yml`;
const COMMON = '--privileged --network host --ipc host -v /dev:/dev -v /run:/run -v /lib/modules:/lib/modules:ro';
const MULTIPATH_CONF = 'defaults {\n user_friendly_names no\n find_multipaths yes\n skip_kpartx yes\n}\n';

export type Suite = 'bookworm' | 'trixie';

export async function kollaHost(guest: Guest, disk: string) {
  const { sh } = guest;
  await plugIn(guest, disk);
  await guest.write('/etc/kolla/multipathd/multipath.conf', MULTIPATH_CONF);
  await sh(`systemctl stop {iscsid,multipathd}.socket iscsid multipathd
    until [ -e /dev/disk/by-id/virtio-images ]; do sleep 0.2; done
    mkdir -p ${STORE} /var/lib/unmoor /run/libvirt/qemu; mount /dev/disk/by-id/virtio-images ${STORE}
    install -D /etc/nova/nova.conf /etc/kolla/nova-compute/nova.conf
    systemctl start podman.socket
    install -d -o ${NOVA_ID} -g ${NOVA_ID} ${STORE}/storage/volumes/$(podman volume create nova_compute)/_data/tmp
    podman volume create nova_libvirt_qemu`);

  const start = (name: string, suite: Suite, options: string[], command: string) =>
    sh(`podman run --detach --replace --stop-timeout 0 --name ${name} ${COMMON} ${options.join(' ')} \\
      kolla-${suite} ${command}`);
  const volumes = (list: string[]) => list.map((volume) => `-v ${volume}`);
  const pidOf = async (name: string) => Number(await sh(`podman inspect --format '{{.State.Pid}}' ${name}`));

  /** All that the worker reads of nova-compute is its name, its user and its mounts. */
  const startNova = (suite: Suite, extra: string[] = []) =>
    start(
      'nova_compute',
      suite,
      [
        `--user ${NOVA_ID}:${NOVA_ID}`,
        ...volumes(['nova_compute:/var/lib/nova', '/var/lib/unmoor:/var/lib/unmoor', ...extra]),
      ],
      "bash -c 'exec -a nova-compute sleep infinity'",
    );
  const asNovasRoot = (script: string) => sh(`podman exec --interactive --user root nova_compute bash -e`, script);

  await start(
    'multipathd',
    'trixie',
    volumes(['/etc/kolla/multipathd/multipath.conf:/etc/multipath.conf']),
    'multipathd -d',
  );

  return {
    start,
    startNova,
    pidOf,

    /** iscsid and nova_compute from one image, as on a cloud that has an iSCSI backend. */
    async enableIscsi(suite: Suite, extra: string[] = []) {
      const shared = ['iscsi_info:/etc/iscsi', ...extra];
      const name = '-v /etc/iscsi/initiatorname.iscsi:/etc/iscsi/initiatorname.iscsi:ro';
      await start('iscsid', suite, [...volumes(shared), name], 'iscsid -f');
      await startNova(suite, shared);
    },

    /** Starts the shipped compose file. */
    async up() {
      await sh(`${COMPOSE} up --detach --pull never`);
      await expect
        .poll(() => sh('podman logs unmoor_host 2>&1'), { timeout: 180_000, interval: 3000 })
        .toContain('worker is ready');
    },

    /** As os-brick does it, with the iscsiadm of Nova's container. */
    async login(ports: IscsiPort[]) {
      await eventually(() => sh('grep -q @ISCSIADM /proc/net/unix'));
      const node = `iscsiadm -m node -T ${ports[0].iqn}`;
      await asNovasRoot(`${ports.map(({ portal }) => `${node} -p ${portal} -o new`).join('\n')}
        ${node} -o update -n node.session.scan -v manual; ${node} --login`);
    },

    /** The node records that Nova's own iscsiadm lists. */
    async novasRecords() {
      return (await asNovasRoot('iscsiadm -m node || [ $? = 21 ]')).split('\n').filter(Boolean);
    },
  };
}

async function plugIn({ dir }: Guest, disk: string) {
  const monitor = connect(join(dir, 'monitor.sock'));
  monitor.write(`drive_add 0 if=none,id=images,format=raw,file=${disk}\n`);
  monitor.write('device_add virtio-blk-pci,drive=images,serial=images\n');
  let said = '';
  for await (const chunk of monitor) {
    said += chunk;
    if (said.split('(qemu)').length > 3) break;
  }
  if (/error/i.test(said)) throw new Error(`the disk was not added: ${said}`);
}
