import { z } from 'zod';
import { duration, list, path, serviceConfig } from '../values.ts';

export const hostSection = z.strictObject({
  /** os-brick's lock directory. Unset, it is read from nova.conf. */
  lock_path: path.optional(),
  nova_conf: serviceConfig.default('/etc/nova/nova.conf'),
  /** Where libvirt keeps defined and running domains. */
  libvirt_dirs: list.default(['/etc/libvirt/qemu', '/run/libvirt/qemu']),
  /** How long a volume may be in use before its detach is reported as blocked. */
  park_after: duration.default(5000),
  /** How often tombstones are compared with the host's devices. */
  sweep_interval: duration.default(5000),
  /** The socket of a simulated host, which then replaces this machine's devices. */
  simulator: path.optional(),
});
