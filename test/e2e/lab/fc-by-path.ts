import type { Guest } from './guest.ts';

/** Takes sdX. */
const PROGRAM = `#!/bin/sh
address=$(basename "$(readlink "/sys/block/$1/device")")
echo "pci-virtual-fc-$(cat "/sys/class/fc_transport/target\${address%:*}/port_name")-lun-\${address##*:}"
`;
const RULE = 'KERNEL=="sd*", DEVPATH=="*/rport-*", PROGRAM="/bin/sh /opt/fc-by-path %k", SYMLINK+="disk/by-path/%c"\n';

/** udev names a Fibre Channel disk only behind a PCI device, and os-brick finds it by that name. */
export async function linkFcByPath(guest: Guest) {
  await guest.write('/opt/fc-by-path', PROGRAM);
  await guest.write('/etc/udev/rules.d/61-fc-by-path.rules', RULE);
  await guest.sh('udevadm control --reload');
}
