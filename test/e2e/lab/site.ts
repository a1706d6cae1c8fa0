// unmoor in the lab: the host worker in the guest, and Temporal and the control worker outside it.
import { readFileSync } from 'node:fs';
import { serveGates } from '../../host/scenarios/gates.ts';
import type { Site } from '../../host/scenarios/site.ts';
import { deploy } from '../../support/deployment.ts';
import { type Brick, startBrick } from './brick.ts';
import { type Guest, type HostWorker, quote, startGuest } from './guest.ts';
import { INSTALLED } from './install.ts';
import { labRig } from './rig.ts';

const GATED_WORKER = '/opt/lab/gated-worker.mjs';
const PYTHON = `PYTHONPATH=${INSTALLED}/hooks /usr/bin/python3 -S`;

/** The package exports nothing, so this appends a call to the installed file that creates the workers. */
async function installGates(guest: Guest, port: number) {
  await guest.tunnel(port);
  await guest.write(
    GATED_WORKER,
    readFileSync(new URL('../../host/scenarios/gated-worker.js', import.meta.url), 'utf8'),
  );
  const [file, worker] = (
    await guest.sh(`grep -oP '[\\w$.]*Worker(?=\\.create\\()' ${INSTALLED}/dist/worker-*.js`)
  ).split(':');
  const call = `import { gateWorkers } from '${GATED_WORKER}'; gateWorkers(${worker}, ${port});`;
  await guest.sh(`echo ${quote(call)} >> ${file}; sync ${file} ${GATED_WORKER}`);
}

export async function labSite() {
  const [guest, deployment, gates] = await Promise.all([startGuest(), deploy(), serveGates()]);
  await guest.configure(deployment, '[host]\npark_after = 1');
  await installGates(guest, gates.port);
  const [rig] = await Promise.all([labRig(guest), deployment.serve(['control'])]);

  const workers: HostWorker[] = [];
  const env = { PATH: '/opt/lab:/usr/sbin:/usr/bin' };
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
      const worker = await guest.serveHost({ env });
      workers.push(worker);
      // Setting other scenarios up can fill both emulated cores, and must not make this one miss its heartbeats.
      await guest.sh(`renice -n -10 -p $(ls /proc/${worker.pid}/task) || true`);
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
