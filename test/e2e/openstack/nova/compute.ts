// Debian's Nova in the lab guest, as the user nova, over stubs for libvirtd and the rest of the cloud.
import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { connectionInfo, type Volume } from '../../../host/scenarios/volumes.ts';
import { linkFcByPath } from '../../lab/fc-by-path.ts';
import type { Guest } from '../../lab/guest.ts';

const NOVA_CONF = '/etc/nova/nova.conf';
/** Where Debian names the driver. Nova reads it after nova.conf. */
const COMPUTE_CONF = '/etc/nova/nova-compute.conf';
const SETTINGS = `[DEFAULT]
host = compute-1
instances_path = /var/lib/nova/instances
use_stderr = true
[libvirt]
virt_type = qemu
cpu_mode = none
sysinfo_serial = none
volume_use_multipath = true
[vnc]
enabled = false
[key_manager]
backend = nova.keymgr.conf_key_mgr.ConfKeyManager
fixed_key = ${'5a'.repeat(32)}
[workarounds]
disable_rootwrap = true
[oslo_concurrency]
lock_path = /var/lib/nova/tmp
`;

export type Compute = Awaited<ReturnType<typeof startCompute>>;

/** As Cinder describes it to Nova. */
export function cinderVolume(volume: Volume, { multiattach = false, encryption = '', data = {} } = {}) {
  const info = connectionInfo(volume, { ...data, encrypted: Boolean(encryption) });
  return { id: volume.id, multiattach, encryption, connectionInfo: info };
}

/** Gives the guest what the stand-in nova-compute needs, but not the hook. */
export async function installHarness(guest: Guest) {
  const { stdout: harness } = await execa({
    encoding: 'buffer',
  })`tar -c -C ${fileURLToPath(new URL('.', import.meta.url))} .`;
  await guest.sh(
    `mkdir -p /opt/nova; tar -x --touch -C /opt/nova
    install -d -o nova /var/lib/nova/instances /etc/libvirt/qemu /run/libvirt/qemu
    echo 'nova ALL = (root) NOPASSWD: ALL' > /etc/sudoers.d/nova
    usermod --append --groups disk nova`,
    harness,
  );
  await linkFcByPath(guest);
}

export async function startCompute(guest: Guest, computeDriver = 'unmoor.UnmoorDriver') {
  const configure = (unmoor: string) => guest.write(NOVA_CONF, `${SETTINGS}[unmoor]\n${unmoor}\n`);
  await configure('detach_wait = 120');
  await guest.write(COMPUTE_CONF, `[DEFAULT]\ncompute_driver = ${computeDriver}\n`);
  const child = guest.spawn(`cd /; exec setpriv --reuid nova --regid nova --init-groups /opt/nova/nova-compute`);
  let log = '';
  child.stderr.on('data', (chunk) => {
    log += chunk;
  });
  const replies = new EventEmitter();
  createInterface(child.stdout).on('line', (line) => replies.emit(`reply ${JSON.parse(line).id}`, JSON.parse(line)));
  const ended = child.then(() => Promise.reject(new Error(`nova-compute ended:\n${log.slice(-4000)}`)));
  const [{ result: driver }] = await Promise.race([once(replies, 'reply 0'), ended]);

  let calls = 0;
  let unmapped: string[] = [];
  /** Runs a method of operations.py. Rejects with Nova's exception. */
  async function run(op: string, args: object = {}) {
    const id = ++calls;
    child.stdin.write(`${JSON.stringify({ id, op, ...args })}\n`);
    const [reply] = await Promise.race([once(replies, `reply ${id}`), ended]);
    unmapped = reply.unmapped;
    if (reply.error) throw new Error(reply.error);
    return reply.result;
  }

  return {
    driver,
    run,
    log: () => log,
    /** Whether Nova has told Cinder to unmap it. */
    hasUnmapped: ({ id }: Volume) => unmapped.includes(id),
    server() {
      const id = randomUUID();
      return { id, run: (op: string, args: object = {}) => run(op, { instance: id, ...args }) };
    },
    /** Rewrites nova.conf's `[unmoor]` section, and does what SIGHUP does. */
    async reconfigure(unmoor: string) {
      await configure(`detach_wait = 120\n${unmoor}`);
      await run('sighup');
    },
    async close() {
      child.stdin.end();
      await child;
    },
  };
}
