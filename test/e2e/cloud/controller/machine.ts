// The controller: a throwaway overlay on the Debian 13 root, with mounts and processes of its own and none of our disks.
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { execa } from 'execa';
import { controllerRoot } from '../../../support/controller-root.ts';

/** Python's bytecode goes to the cached root, so that only the first cloud compiles it. */
const BOOT = `set -e; lower=$1; cd "$2"; mkdir upper work root; mkdir -p "$lower/var/cache/python"
mount -t overlay -o "lowerdir=$lower,upperdir=$PWD/upper,workdir=$PWD/work,volatile" overlay root
mount --bind "$lower/var/cache/python" root/var/cache/python
mount -t proc proc root/proc
for node in null zero random urandom; do rm -f root/dev/$node; : > root/dev/$node; mount --bind /dev/$node root/dev/$node; done
ln -s gawk root/usr/bin/awk
hostname controller; echo 127.0.0.1 localhost controller > root/etc/hosts
exec /usr/sbin/chroot root bash -c 'echo booted; read'`;

const ENVIRONMENT = {
  PATH: '/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin',
  HOME: '/root',
  LANG: 'C.UTF-8',
  PYTHONPYCACHEPREFIX: '/var/cache/python',
  PYTHONWARNINGS: 'ignore',
  OS_CLOUD: 'admin',
};

export type Machine = Awaited<ReturnType<typeof bootMachine>>;

export async function bootMachine() {
  const dir = mkdtempSync(join(tmpdir(), 'unmoor-controller-'));
  // Its first process ends with its input, and so with us. That ends all the others.
  const init = execa('unshare', ['-muipf', '--kill-child', 'sh', '-c', BOOT, 'sh', await controllerRoot(), dir]);
  await Promise.race([once(init.stdout, 'data'), init]);
  const pid = readFileSync(`/proc/${init.pid}/task/${init.pid}/children`, 'utf8').trim();
  const enter = ['--target', pid, '--mount', '--uts', '--ipc', '--pid', '--root', '--wd'];

  /** Where one of the controller's files is, as seen from here. */
  const path = (file: string) => `/proc/${pid}/root${file}`;
  /** Never rejects. */
  const spawn = (command: string[], input = '') =>
    execa('nsenter', [...enter, ...command], { env: ENVIRONMENT, extendEnv: false, input, reject: false });
  async function run(command: string[], input?: string) {
    const { failed, stdout, stderr } = await spawn(command, input);
    if (failed) throw new Error(`on the controller, ${command.join(' ')} failed:\n${(stdout + stderr).slice(-4000)}`);
    return stdout;
  }
  const sh = (script: string) => run(['bash', '-ec', script]);

  return {
    path,
    spawn,
    run,
    sh,
    write(file: string, content: string | Uint8Array) {
      mkdirSync(dirname(path(file)), { recursive: true });
      writeFileSync(path(file), content);
    },
    log: (name: string) => readFileSync(path(`/var/log/${name}.log`), 'utf8'),
    /** Starts a service in the background, with its output in /var/log/NAME.log. */
    start: (name: string, command: string) =>
      sh(`${command} >> /var/log/${name}.log 2>&1 & echo $! > /run/${name}.pid`),
    stop: (name: string, signal = 'KILL') =>
      sh(`[ -e /run/${name}.pid ] || exit 0
        pid=$(< /run/${name}.pid); pkill -${signal} --parent $pid || true; kill -${signal} $pid || true
        while [ -e /proc/$pid/exe ]; do sleep 0.05; done`),
    async close() {
      init.stdin.end('\n');
      await init;
      rmSync(dir, { recursive: true, force: true });
    },
  };
}
