// A root directory that a test may change freely: an overlay on a real one, with no network and no other processes.
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect } from 'vitest';

/** The mounts are in a namespace of the command's own. /mnt is the way in for the test's files. */
const ENTER = `set -e
lower=$1 dir=$2 seen=$3; shift 3
mount -t overlay overlay -o "lowerdir=$lower,upperdir=$dir/upper,workdir=$dir/work" "$dir/root"
mkdir -p "$dir/root/mnt"
mount --bind "$dir/shared" "$dir/root/mnt"
if [ "$seen" ]; then mkdir -p "$dir/root$seen"; mount --bind "$seen" "$dir/root$seen"; fi
mount --rbind /dev "$dir/root/dev"
mount -t proc proc "$dir/root/proc"
exec /usr/sbin/chroot "$dir/root" "$@"`;

export type OverlayRoot = ReturnType<typeof overlayRoot>;

export function overlayRoot(lower: string) {
  const dir = mkdtempSync(join(tmpdir(), 'unmoor-root-'));
  for (const name of ['upper', 'work', 'root', 'shared']) mkdirSync(join(dir, name));
  const env = { PATH: '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin', LC_ALL: 'C.UTF-8' };
  return {
    /** Seen inside as /mnt. */
    shared: join(dir, 'shared'),
    /** Has every file that was changed inside. */
    changes: join(dir, 'upper'),
    /** Runs a shell script inside, one at a time, and never rejects. With `beside`, it sees that directory and loopback. */
    sh(script: string, { beside = '' } = {}) {
      const namespaces = ['--mount', '--pid', '--fork', '--kill-child', ...(beside ? [] : ['--net'])];
      const enter = ['sh', '-c', ENTER, 'sh', lower, dir, beside];
      const options = { env, extendEnv: false, reject: false, all: true };
      return execa('unshare', [...namespaces, ...enter, '/bin/sh', '-ec', script], options);
    },
    remove: () => rmSync(dir, { recursive: true, force: true }),
  };
}

export async function expectRun(root: OverlayRoot, script: string, exitCode: number, output: RegExp | string = '') {
  const ran = await root.sh(script);
  expect(ran.all).toMatch(output);
  expect(ran.exitCode, ran.all).toBe(exitCode);
}
