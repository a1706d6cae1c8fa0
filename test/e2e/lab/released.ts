// Version 0.1.0, installed in the guest as its own docs said.
import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { installReleased } from '../../compat/released/package.ts';
import { cached } from '../../support/debian-root.ts';
import type { Guest } from './guest.ts';
import { PROJECT } from './image.ts';
import { fromCache } from './install.ts';

const COMMIT = '168e285';

export const NPM_COPY = '/usr/local/lib/node_modules/unmoor';

/** What `npm pack` and `npm install -g` leave in /usr/local, with a Node. The guest has no npm and no network. */
export function releasedPrefix() {
  return cached('npm-prefix', [COMMIT, process.version], async (prefix, checkout) => {
    const archive = join(checkout, 'source.tar');
    await execa({ cwd: PROJECT })`git archive --output ${archive} ${COMMIT}`;
    await execa({ cwd: checkout })`tar --extract --file ${archive}`;
    await installReleased('0.1.0', checkout);
    const { stdout: packed } = await execa({ cwd: checkout, lines: true })`npm pack --silent --ignore-scripts`;
    await execa`npm install --global --prefer-offline --prefix ${prefix} ${join(checkout, packed.at(-1))}`;
    copyFileSync(process.execPath, join(prefix, 'bin/node'));
  });
}

/** Gives the directory of its hooks, which is where root's pip put them. */
export async function installReleasedIn(guest: Guest) {
  const prefix = await fromCache(guest.sh, await releasedPrefix());
  // Copying npm's 300 MB would take the guest minutes.
  return guest.sh(`mkdir -p ${NPM_COPY}; mount --bind ${prefix}/lib/node_modules/unmoor ${NPM_COPY}
    cp --no-dereference ${prefix}/bin/unmoor /usr/local/bin; ln -s ${prefix}/bin/node /usr/local/bin
    cp ${NPM_COPY}/deploy/systemd/unmoor-host.service /etc/systemd/system
    systemctl enable --now unmoor-host

    packages=$(/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
    mkdir -p $packages; cp -r ${NPM_COPY}/hooks/unmoor_hooks $packages
    /usr/bin/python3 -m unmoor_hooks.nova_link >&2
    echo $packages/unmoor_hooks`);
}
