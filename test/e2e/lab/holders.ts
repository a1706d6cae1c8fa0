// The ways to hold a disk of the guest that leave no plain descriptor of /dev/sdX in a process's main thread.
import type { Use } from '../../host/scenarios/rig.ts';
import type { Guest } from './guest.ts';
import { converse } from './users.ts';

/** `name` is what a blocker must say. */
type Holder = (guest: Guest, disk: string) => Promise<Use & { name: string }>;

const HOLDER = '/usr/bin/python3 -IS /opt/lab/holder.py';
const otherNode = (disk: string) =>
  `node=/var/tmp/node-${disk}; rm -f $node; mknod $node b $(tr : ' ' < /sys/block/${disk}/dev)`;

/** The script prints its pid or the holder's name, and lets go once its input ends. */
const holding =
  (script: (disk: string) => string): Holder =>
  async (guest, disk) => {
    const { greeting, release } = await converse(guest, script(disk));
    return { name: /^\d+$/.test(greeting) ? `pid ${greeting}` : greeting, release };
  };

export const PROCESS_HOLDERS: Record<string, Holder> = {
  'an exited main thread': holding((disk) => `exec ${HOLDER} open-then-exit /dev/${disk}`),
  "a thread's own descriptor table": holding((disk) => `exec ${HOLDER} own-table /dev/${disk}`),
  'a memory map of another node': holding((disk) => `${otherNode(disk)}; exec ${HOLDER} map-then-exit $node`),
  'the sg node': holding(
    (disk) => `modprobe sg; node=/dev/$(ls /sys/block/${disk}/device/scsi_generic); exec ${HOLDER} open $node`,
  ),
  'the bsg node': holding((disk) => `exec ${HOLDER} open /dev/bsg/$(ls /sys/block/${disk}/device/bsg)`),
  'an io_uring': holding((disk) => `exec ${HOLDER} ring /dev/${disk}`),
};

export const KERNEL_HOLDERS: Record<string, Holder> = {
  'a loop device on a deleted node': holding(
    (disk) => `${otherNode(disk)}; loop=$(losetup --find --show $node); rm $node
      basename $loop; cat; losetup --detach $loop`,
  ),
  "a backstore of the kernel's SCSI target": holding(
    (disk) => `store=/sys/kernel/config/target/core/fileio_99/holds-${disk}; mkdir -p $store
      echo fd_dev_name=/dev/${disk} > $store/control; echo 1 > $store/enable
      echo holds-${disk}; cat; rmdir $store`,
  ),
  "a namespace of the kernel's NVMe target": holding(
    (disk) => `modprobe nvmet; space=/sys/kernel/config/nvmet/subsystems/holds-${disk}/namespaces/1
      mkdir -p $space; printf /dev/${disk} > $space/device_path; echo 1 > $space/enable
      echo holds-${disk}; cat; rmdir $space \${space%/namespaces/1}`,
  ),
  'a file system that was unmounted lazily': holding(
    (disk) => `mkfs.ext4 -q -F /dev/${disk} 4M; dir=$(mktemp -d); mount /dev/${disk} $dir
      exec 3< $dir; umount --lazy $dir; echo ext4; cat`,
  ),
};
