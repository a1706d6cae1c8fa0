// Starts and stops the virtual machine. Its directory holds the pid, the SSH port and the console's log.
import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { execa } from 'execa';
import { vi } from 'vitest';
import { cacheDir } from '../../../src/roles/temporal-binary.ts';
import { freePort } from '../../../src/util/ports.ts';

const KERNEL_ARGS = [
  'root=/dev/vda rw console=ttyS0 net.ifnames=0 loglevel=4 noautogroup',
  // With address randomisation, the emulator would translate every program afresh each time that it starts.
  'norandmaps',
  // Hardening and accounting are dear under emulation.
  'mitigations=off audit=0 apparmor=0 init_on_alloc=0 randomize_kstack_offset=off psi=0',
  // Or a stall of the emulator would send the kernel to a clock that is far slower to read.
  'tsc=reliable',
].join(' ');

/** QEMU removes its pid file as it exits, unless it is killed outright. */
export function runningPid(dir: string) {
  try {
    const pid = Number(readFileSync(join(dir, 'qemu.pid'), 'utf8'));
    return readFileSync(`/proc/${pid}/cmdline`, 'utf8').includes(dir) ? pid : undefined;
  } catch {
    return undefined;
  }
}

/** Puts a kept guest back as it was saved. */
export async function restoreQemu(dir: string, image: string) {
  const pid = runningPid(dir);
  if (!readFileSync(`/proc/${pid}/cmdline`, 'utf8').includes(image)) {
    throw new Error(`the guest in ${dir} is of another release or recipe. End it first: kill ${pid}`);
  }
  await snapshot(dir, 'loadvm');
}

/** `beside` is the directory of the first guest, whose network this one joins as compute-2. */
type Placement = { outliveUs: boolean; beside?: string };

export async function startQemu(dir: string, image: string, { outliveUs, beside }: Placement) {
  const number = beside ? 2 : 1;
  const uuid = randomUUID();
  const port = await freePort();
  // What a guest that was here before had saved has gone with it.
  rmSync(join(dir, 'installed'), { force: true });
  writeFileSync(join(dir, 'ssh.port'), String(port));
  const options = {
    accel: 'tcg,thread=multi',
    cpu: 'Nehalem',
    smp: '2',
    m: '3G',
    display: 'none',
    serial: `file:${dir}/console.log`,
    monitor: `unix:${dir}/monitor.sock,server,nowait`,
    pidfile: `${dir}/qemu.pid`,
    kernel: `${image}/kernel`,
    initrd: `${image}/initrd`,
    append: `${KERNEL_ARGS} systemd.hostname=compute-${number} systemd.machine_id=${uuid.replaceAll('-', '')}`,
    uuid,
    virtfs: `local,path=${cacheDir()},mount_tag=cache,security_model=none,readonly=on`,
  };
  const args = [
    '-nodefaults',
    ...Object.entries(options).flatMap(([name, value]) => [`-${name}`, value]),
    ...['-netdev', `user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:${port}-:22`],
    ...['-device', 'virtio-net-pci,netdev=net,romfile='],
    ...['-netdev', `stream,id=lan,server=${beside ? 'off' : 'on'},addr.type=unix,addr.path=${beside ?? dir}/lan.sock`],
    ...['-device', `virtio-net-pci,netdev=lan,romfile=,mac=52:54:00:00:09:0${number}`],
    // Writes go to a throwaway overlay, which lasts through the guest's reboots.
    ...['-drive', `file=${image}/root.img,format=raw,if=virtio,snapshot=on`],
  ];
  if (outliveUs) {
    await execa('qemu-system-x86_64', [...args, '-daemonize']);
    return;
  }
  const qemu = execa('setpriv', ['--pdeathsig', 'KILL', 'qemu-system-x86_64', ...args]);
  await Promise.race([qemu, vi.waitUntil(() => existsSync(options.pidfile), { timeout: 60_000 })]);
}

/** Saves the guest's memory and disk, or puts it back to what was saved. */
export async function snapshot(dir: string, command: 'savevm' | 'loadvm') {
  const monitor = connect(join(dir, 'monitor.sock'));
  monitor.write(`${command} booted\n`);
  let said = '';
  for await (const chunk of monitor) {
    said += chunk;
    // One prompt comes before the command, and one after it.
    if (said.split('(qemu)').length > 2) break;
  }
  if (/error/i.test(said)) throw new Error(`${command} failed: ${said}`);
}

export async function stopQemu(dir: string) {
  const pid = runningPid(dir);
  if (pid) process.kill(pid, 'SIGKILL');
  await vi.waitUntil(() => !runningPid(dir), { timeout: 60_000 });
}
