// Ways to put a cloud into the states that the audit looks for, and to run what it prints.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import type { Rig } from '../support/cloud-rig.ts';
import { UNMOOR } from '../support/deployment.ts';
import { iscsi } from '../support/plain-host.ts';
import { connectionInfo } from '../support/world.ts';

export const HOUR = 3_600_000;

let lastLun = 100;

export function auditRig({ world, array, kernel, deployment }: Rig) {
  kernel.files.set('/etc/iscsi/initiatorname.iscsi', '# A comment\nInitiatorName=iqn.1993-08.org.debian:compute-1\n');
  const wwidOf = (device: string) => `3${array.wwn(device).toLowerCase()}`;

  function connect(device: string) {
    const addresses = iscsi(++lastLun);
    kernel.attach(wwidOf(device), addresses);
    return addresses;
  }

  return {
    connect,
    isOnHost: (device: string) => kernel.disksOf(wwidOf(device)).length > 0,
    /** A volume that Cinder and the array have given to the instance on compute-1. */
    async attached(instance: string, { onHost = true } = {}) {
      const volume = await world.addVolume();
      const addresses = onHost ? connect(volume.device) : iscsi(++lastLun);
      const connected = { status: 'attached', host: 'compute-1', connectionInfo: connectionInfo(addresses) } as const;
      return { ...volume, attachmentId: await world.attach({ instance, volumeId: volume.volumeId, ...connected }) };
    },
    audit: (...flags: string[]) => deployment.json(['audit', '--settle', '0', ...flags]),
    /** Runs a line in a shell that has `unmoor`, and `openstack` as this script. */
    shell(line: string, openstack = 'exit 1') {
      const bin = join(deployment.dir, 'bin');
      mkdirSync(bin, { recursive: true });
      const scripts = { unmoor: `exec '${process.execPath}' '${UNMOOR}' "$@"`, openstack };
      for (const [name, script] of Object.entries(scripts)) {
        writeFileSync(join(bin, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
      }
      const env = { ...deployment.env, PATH: `${bin}:${process.env.PATH}` };
      return execa('/bin/sh', ['-c', line], { env, extendEnv: false, reject: false, all: true });
    },
  };
}
