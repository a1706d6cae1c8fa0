// unmoor beside Debian's os-brick, alternately in one guest. BENCH_ROUNDS sets how many runs each median is of.
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { at, type Port } from '../../host/scenarios/rig.ts';
import {
  attach,
  connectionInfo,
  eventually,
  exportVolume,
  loggedIn,
  newVolume,
  type Volume,
} from '../../host/scenarios/volumes.ts';
import { type Deployment, deploy } from '../../support/deployment.ts';
import { type Guest, type HostWorker, startGuest } from '../lab/guest.ts';
import { INSTALLED } from '../lab/install.ts';
import { type LabRig, labRig } from '../lab/rig.ts';
import { cpuSecondsIn, median, results } from './measure.ts';

const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 5);
const PEERS = ['os-brick', 'unmoor'] as const;
type Peer = (typeof PEERS)[number];

let guest: Guest;
let cloud: Deployment;
let rig: LabRig;
let worker: HostWorker;
let ports: Port[];
let eight: Volume[];
let ask: (request: object) => Promise<number[]>;
const row = results('CASE', 'OS-BRICK (s)', 'UNMOOR (s)', 'TIMES FASTER', 'TARGET');
const fact = results('MEASURE', 'VALUE');

beforeAll(async () => {
  [guest, cloud] = await Promise.all([startGuest(), deploy()]);
  await guest.configure(cloud);
  [rig, worker] = await Promise.all([labRig(guest), guest.serveHost(), cloud.serve(['control'])]);
  // The worker keeps an eye on nova-compute, and would search every process for it each second.
  await guest.write('/opt/lab/nova-compute', readFileSync(new URL('detach_timer.py', import.meta.url), 'utf8'));
  const timer = guest.spawn(`PYTHONPATH=${INSTALLED}/hooks exec /usr/bin/python3 /opt/lab/nova-compute`);
  const replies = createInterface(timer.stdout)[Symbol.asyncIterator]();
  ask = async (request) => {
    timer.stdin.write(`${JSON.stringify(request)}\n`);
    const { value } = await replies.next();
    if (value === undefined) throw new Error((await timer).stderr);
    return JSON.parse(value);
  };

  ports = await loggedIn(rig, { portals: 4 });
  await newVolume(rig, ports, 0);
  eight = await exportMany(1, 8);
  await time('os-brick', [eight.slice(0, 1)]);
  for (let round = 0; round < 5; round++) await time('unmoor', [eight.slice(0, 2)]);
});

afterAll(async () => {
  await guest?.close();
  await cloud?.close();
});

const exportMany = (first: number, count: number) =>
  Promise.all(Array.from({ length: count }, (_, n) => exportVolume(rig, at(ports, first + n))));

/** Attaches each instance's volumes, lets the guest go quiet, and gives each instance's time to detach. */
async function time(peer: Peer, groups: Volume[][], hold?: number | 'for good') {
  const instances = await Promise.all(
    groups.map(async (volumes, index) => {
      const attached = await Promise.all(volumes.map((volume) => attach(rig, volume)));
      const infos = attached.map((volume) => connectionInfo(volume, { device_path: `/dev/${volume.device}` }));
      return { id: randomUUID(), volumes: infos, stuck: hold === 'for good' && index === 0, attached };
    }),
  );
  const opener = hold === 'for good' ? await rig.open(instances[0].attached[0].device) : undefined;
  await guest.sh('udevadm settle; sleep 0.5');
  const seconds = await ask({ peer, instances, hold: opener ? undefined : hold });
  const left = async (volumes: Volume[]) => {
    const state = JSON.stringify(await rig.observe());
    return volumes.filter(({ wwid }) => state.includes(wwid));
  };
  expect(await left(groups.slice(opener ? 1 : 0).flat())).toEqual([]);
  await opener?.release();
  await eventually(async () => expect(await left(groups.flat())).toEqual([]));
  return seconds;
}

async function compare(
  name: string,
  target: string,
  run: (peer: Peer) => Promise<number[]>,
  rounds = { 'os-brick': ROUNDS, unmoor: ROUNDS },
) {
  const samples = { 'os-brick': [], unmoor: [] };
  for (let round = 0; round < ROUNDS; round++) {
    for (const peer of PEERS) if (round < rounds[peer]) samples[peer].push(Math.max(...(await run(peer))));
  }
  const [theirs, ours] = PEERS.map((peer) => median(samples[peer]));
  console.log(
    name,
    JSON.stringify(samples, (_, value) => (typeof value === 'number' ? Number(value.toFixed(3)) : value)),
  );
  row(name, theirs, ours, theirs / ours, target);
}

const each = (volumes: Volume[]) => volumes.map((volume) => [volume]);
const SLOW = { 'os-brick': 1, unmoor: Math.min(ROUNDS, 3) };
const FEWER = { 'os-brick': Math.min(ROUNDS, 3), unmoor: Math.min(ROUNDS, 3) };

test('one volume', () => compare('one volume', '3', (peer) => time(peer, [eight.slice(0, 1)])));

test('one volume, with process starts as dear as the emulator makes them', async ({ onTestFinished }) => {
  await guest.sh('sysctl kernel.randomize_va_space=2');
  onTestFinished(async () => void (await guest.sh('sysctl kernel.randomize_va_space=0')));
  await compare('one volume, addresses randomised', '', (peer) => time(peer, [eight.slice(0, 1)]), FEWER);
});

test('8 volumes', () => compare('an instance with 8 volumes', '5', (peer) => time(peer, [eight]), FEWER));

test('8 instances', () => compare('8 instances at once', '4', (peer) => time(peer, each(eight)), FEWER));

test('last LUN', async () => {
  const own = await rig.iscsiTarget({ portals: 4 });
  const volume = await exportVolume(rig, at(own, 1));
  await compare('last LUN, with logout', '2', async (peer) => {
    await rig.login(own);
    const seconds = await time(peer, [[volume]]);
    expect(JSON.stringify(await rig.observe())).not.toContain(own[0].iqn);
    return seconds;
  });
});

test('held open', () => compare('map held open for 2 s', '20', (peer) => time(peer, [eight.slice(0, 1)], 2), SLOW));

test('one stuck', async () => {
  const [usual, beside] = [[], []];
  for (let round = 0; round < FEWER.unmoor; round++) {
    usual.push(Math.max(...(await time('unmoor', each(eight.slice(1))))));
    beside.push(Math.max(...(await time('unmoor', each(eight), 'for good')).slice(1)));
  }
  fact('7 instances at once (s)', median(usual));
  fact('the same beside a stuck volume (s)', median(beside));
  fact('ratio (target: at most 1.5)', median(beside) / median(usual));
});

test('a busy host', async () => {
  const more = await exportMany(9, 62);
  for (let from = 0; from < more.length; from += 8)
    await Promise.all(more.slice(from, from + 8).map((volume) => attach(rig, volume)));
  await compare('one volume on a host with 64', '', (peer) => time(peer, [eight.slice(0, 1)]), FEWER);
  const before = cpuSecondsIn(await guest.sh(`cat /proc/${worker.pid}/stat`));
  await sleep(20_000);
  fact(
    'idle worker on that host, emulated (% of a core)',
    (cpuSecondsIn(await guest.sh(`cat /proc/${worker.pid}/stat`)) - before) * 5,
  );
  fact('all its 62 other volumes at once (s)', ...(await time('unmoor', [more])));
});

// Last, since the emulated fabric keeps the guest busy from then on.
test('Fibre Channel', async () => {
  const volume = await exportVolume(rig, at(await rig.fcTarget(), 1));
  const samples = [];
  for (let round = 0; round < ROUNDS; round++) samples.push(...(await time('unmoor', [[volume]])));
  fact('one FC volume with 2 paths (s)', median(samples));
});
