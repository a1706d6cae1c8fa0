import { execa } from 'execa';

/** Installs those of the Debian packages that are missing, and starts none of their services. Needs root. */
export async function ensurePackages(names: string[]) {
  const query = ['--show', '--showformat', `\${db:Status-Status} \${Package}\n`, ...names];
  const { stdout: known } = await execa('dpkg-query', query, { reject: false, lines: true });
  const missing = names.filter((name) => !known.includes(`installed ${name}`));
  if (missing.length === 0) return;
  // With SYSTEMD_OFFLINE and runlevel 1, neither systemctl nor invoke-rc.d starts anything.
  const env = { DEBIAN_FRONTEND: 'noninteractive', SYSTEMD_OFFLINE: '1', RUNLEVEL: '1' };
  // Suites that run side by side take turns: apt waits for dpkg's lock, but not for its own.
  const apt = (...args: string[]) =>
    execa('flock', ['/var/lib/apt', 'apt-get', '-qy', '-o', 'DPkg::Lock::Timeout=900', ...args], { env });
  const install = () => apt('install', '--no-install-recommends', ...missing);
  // A fresh machine has no package lists, and an old one has stale ones.
  await install().catch(() => apt('update').then(install));
}
