// A Debian guest with a real SAN stack and the product's .deb, reached over one multiplexed SSH connection.
import { mkdirSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { execa } from 'execa';
import { vi } from 'vitest';
import type { Deployment } from '../../support/deployment.ts';
import { packages } from '../../support/packages.ts';
import { installTools, systemImage } from './image.ts';
import { installAndSave, installDeb } from './install.ts';
import { restoreQemu, runningPid, startQemu, stopQemu } from './qemu.ts';
import { shellPool } from './shells.ts';

const BOOT = { timeout: 300_000, interval: 500 };
const WORKER_PID = '/run/lab-worker.pid';

export type Guest = Awaited<ReturnType<typeof startGuest>>;
export type HostWorker = Awaited<ReturnType<Guest['serveHost']>>;

/** One word of a shell command. */
export const quote = (word: string) => `'${word.replaceAll("'", `'\\''`)}'`;

/**
 * Boots a guest. Where UNMOOR_LAB_GUEST names a directory, the guest is kept there and left running, and the next caller
 * gets it as it was just after the install. With `beside`, it boots compute-2 on that guest's network, and never keeps it.
 */
export async function startGuest({ beside }: { beside?: { dir: string } } = {}) {
  await installTools();
  const image = await systemImage();
  const scratch = mkdtempSync(join(tmpdir(), 'unmoor-lab-'));
  const kept = beside ? undefined : process.env.UNMOOR_LAB_GUEST;
  const dir = kept ? resolve(kept) : scratch;
  mkdirSync(dir, { recursive: true });
  if (runningPid(dir)) await restoreQemu(dir, image);
  else await startQemu(dir, image, { outliveUs: Boolean(kept), beside: beside?.dir });

  const sshOptions = Object.entries({
    Port: readFileSync(join(dir, 'ssh.port'), 'utf8'),
    IdentityFile: join(image, 'key'),
    ControlPath: join(scratch, 'ssh'),
    // The quickest under emulation.
    Ciphers: 'chacha20-poly1305@openssh.com',
    KexAlgorithms: 'curve25519-sha256',
    StrictHostKeyChecking: 'no',
    UserKnownHostsFile: '/dev/null',
    BatchMode: 'yes',
    ConnectTimeout: 5,
    LogLevel: 'ERROR',
  }).map(([name, value]) => `-o${name}=${value}`);
  const ssh = ['-F', 'none', ...sshOptions, 'root@127.0.0.1'];
  const control = (...args: string[]) => execa('ssh', ['-O', ...args, ...ssh]);
  const forwarding = (port: number) => ['-R', `127.0.0.1:${port}:127.0.0.1:${port}`];
  const tunnels = new Set<number>();

  /** Starts a bash script as root. Without `input`, its standard input stays open. Never rejects. */
  const spawn = (script: string, options: { input?: string | Uint8Array; buffer?: boolean } = {}) =>
    execa('ssh', [...ssh, script], { ...options, reject: false });

  let inShell = shellPool(spawn);

  /** Runs a bash script under `set -e`, and gives its standard output. */
  async function sh(script: string, input?: string | Uint8Array) {
    const strict = `set -e -o pipefail\n${script}`;
    const { exitCode, stdout, stderr } = await (input === undefined ? inShell(strict) : spawn(strict, { input }));
    if (exitCode !== 0) throw new Error(`in the guest, exit ${exitCode} from:\n${script}\n${stdout}\n${stderr}`);
    return stdout as string;
  }

  async function connect() {
    const master = () => execa('ssh', ['-fNM', ...ssh], { stdio: 'ignore' });
    await vi.waitFor(master, BOOT).catch(() => {
      throw new Error(`the guest did not come up:\n${readFileSync(join(dir, 'console.log'), 'utf8').slice(-4000)}`);
    });
    // This sshd carries the tunnels, and a network does not slow down when a host is busy.
    await sh('chrt --reset-on-fork --rr --pid 1 $PPID; systemctl is-system-running --wait || true');
    for (const port of tunnels) await control('forward', ...forwarding(port));
  }

  const write = (path: string, text: string) => sh(`install -D -m 644 /dev/stdin ${quote(path)}`, text);

  /** Makes this machine's loopback port appear on the guest's, from now on and after reboots. */
  async function tunnel(port: number) {
    if (!tunnels.has(port)) await control('forward', ...forwarding(port));
    tunnels.add(port);
  }

  /** Points the guest's unmoor.conf at the deployment's Temporal. `extra` is appended to it. */
  async function configure({ port }: Pick<Deployment, 'port'>, extra = '') {
    await tunnel(port);
    await write('/etc/unmoor/unmoor.conf', `[temporal]\naddress = 127.0.0.1:${port}\n${extra}\n`);
  }

  /** `unmoor serve host`, on the guest's real devices and at its unit's priority. It replaces the last one that was started. */
  async function serveHost({ env = {}, waitFor = 'worker is ready' }: { env?: object; waitFor?: string } = {}) {
    const variables = Object.entries(env).map(([name, value]) => quote(`${name}=${value}`));
    await signalWorker('KILL');
    const child = spawn(`echo $$ > ${WORKER_PID}; exec nice -n -10 env ${variables.join(' ')} unmoor serve host`, {
      input: '',
    });
    let log = '';
    const ready = new Promise((resolve) =>
      child.stderr?.on('data', (chunk) => {
        log += chunk;
        if (log.includes(waitFor)) resolve('ready');
      }),
    );
    if ((await Promise.race([ready, child])) !== 'ready') throw new Error(`unmoor serve host ended:\n${log}`);
    return {
      pid: Number(await sh(`cat ${WORKER_PID}`)),
      log: () => log,
      kill: () => signalWorker('KILL'),
      stop: () => signalWorker('TERM'),
    };
  }

  const signalWorker = (signal: string) =>
    sh(`[ -s ${WORKER_PID} ] || exit 0
      pid=$(< ${WORKER_PID}); : > ${WORKER_PID}
      kill -${signal} $pid || exit 0
      while [ -e /proc/$pid/exe ]; do sleep 0.05; done`);

  /** Pulls the plug: what the guest had not synced is lost, and the rest of its disk is kept. */
  async function reboot() {
    const before = boots();
    const reset = spawn('echo b > /proc/sysrq-trigger', { input: '' });
    await vi.waitUntil(() => boots() > before, BOOT);
    await control('exit').catch(() => undefined);
    reset.kill();
    inShell = shellPool(spawn);
    await connect();
    // The RTC counts whole seconds, so a boot can put the clock back, and an earlier connect after its detach.
    await sh(`date --set @${Date.now() / 1000 + 2}`);
  }
  const boots = () => readFileSync(join(dir, 'console.log'), 'utf8').split('Welcome to').length;

  async function close() {
    if (kept) await signalWorker('KILL');
    await control('exit').catch(() => undefined);
    if (!kept) await stopQemu(dir);
    rmSync(scratch, { recursive: true, force: true });
  }

  await Promise.all([packages(), connect()]);
  if (kept) await installAndSave(sh, dir);
  else await installDeb(sh);
  // A restored guest's clock stands where it was saved.
  await sh(`date --set @${Date.now() / 1000}`);
  return { dir, sh, spawn, write, tunnel, configure, serveHost, reboot, close };
}
