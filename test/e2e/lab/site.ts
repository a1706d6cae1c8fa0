// unmoor in the lab: the host worker in the guest, and Temporal and the control worker outside it.
import { readFileSync } from 'node:fs';
import { serveGates } from '../../host/scenarios/gates.ts';
import type { Site } from '../../host/scenarios/site.ts';
import { deploy } from '../../support/deployment.ts';
import { type Brick, startBrick } from './brick.ts';
import { type HostWorker, quote, startGuest } from './guest.ts';
import { INSTALLED } from './install.ts';
import { labRig } from './rig.ts';

const GATE_CLIENT = '/opt/lab/gate-client.mjs';
const PYTHON = `PYTHONPATH=${INSTALLED}/hooks /usr/bin/python3 -S`;

export async function labSite() {
  const [guest, deployment, gates] = await Promise.all([startGuest(), deploy(), serveGates()]);
  await guest.configure(deployment, '[host]\npark_after = 1');
  await guest.tunnel(gates.port);
  await guest.write(GATE_CLIENT, readFileSync(new URL('../../host/scenarios/gate-client.js', import.meta.url), 'utf8'));
  await guest.sh(`sync ${GATE_CLIENT}`);
  const [rig] = await Promise.all([labRig(guest), deployment.serve(['control'])]);

  const workers: HostWorker[] = [];
  const env = { NODE_OPTIONS: `--import=${GATE_CLIENT}`, GATE_PORT: gates.port, PATH: '/opt/lab:/usr/sbin:/usr/bin' };
  const recordFile = (volume: string) => `/var/lib/unmoor/host/volumes/${volume}.json`;
  const recordRemover = (volume: string) => ({
    release: async () => void (await guest.sh(`rm ${recordFile(volume)}`)),
  });
  let brick: Promise<Brick> | undefined;

  const site = {
    rig,
    host: 'compute-1',
    deployment,
    gates,
    async runOnHost(args) {
      const { exitCode, stdout } = await guest.spawn(`unmoor ${args.map(quote).join(' ')} --json`, { input: '' });
      return { exitCode, stdout: String(stdout) };
    },
    async callHook(message) {
      const script = `import json, sys
from unmoor_hooks.client import call
print(json.dumps(call("/var/lib/unmoor/nova-hook.sock", json.load(sys.stdin), connect_timeout=0, reply_timeout=180)))`;
      return JSON.parse(await guest.sh(`${PYTHON} -c ${quote(script)}`, JSON.stringify(message)));
    },
    async recordConnect({ id, wwid }, instance, { multiattach = false } = {}) {
      const script = `from pathlib import Path
from unmoor_hooks.records import Records
records = Records(Path("/var/lib/unmoor/host"))
records.connect("${id}", "${instance}", multiattach=${multiattach ? 'True' : 'False'})
records.claim("${id}", "${wwid}")`;
      await guest.sh(PYTHON, script);
    },
    async recordFailedConnect(volume, instance) {
      const script = `from pathlib import Path
from unmoor_hooks.records import Records
Records(Path("/var/lib/unmoor/host")).connect("${volume}", "${instance}", multiattach=False)`;
      await guest.sh(PYTHON, script);
      return recordRemover(volume);
    },
    async damageRecord(volume) {
      await guest.sh(`echo '{"format": 1, "vol' > ${recordFile(volume)}`);
      return recordRemover(volume);
    },
    sh: guest.sh,
    killWorker: async () => void (await workers.at(-1)?.kill()),
    async startWorker() {
      workers.push(await guest.serveHost({ env }));
    },
    workerLog: () => workers.map((worker) => worker.log()).join(''),
    async brickConnect(info) {
      brick ??= startBrick(guest);
      return (await brick).connect(info);
    },
  } satisfies Site;
  await site.startWorker();

  async function close() {
    await (await brick)?.close();
    await guest.close();
    await deployment.close();
  }
  return { ...site, guest, close };
}
