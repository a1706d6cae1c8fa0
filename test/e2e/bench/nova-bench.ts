// Nova's own driver in the lab guest, stock and hooked in one process, and the ways to time it.
import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { STEPS } from '../../host/scenarios/gates.ts';
import { at } from '../../host/scenarios/rig.ts';
import {
  type Attached,
  attach,
  eventually,
  exportVolume,
  loggedIn,
  newVolume,
  type Volume,
} from '../../host/scenarios/volumes.ts';
import { endedItems, workflowsOf } from '../../nova-hook/workflows.ts';
import { deploy } from '../../support/deployment.ts';
import { startGuest } from '../lab/guest.ts';
import { labRig } from '../lab/rig.ts';
import { cinderVolume, installHarness, startCompute } from '../openstack/nova/compute.ts';

export type Side = 'stock' | 'unmoor';
export type NovaBench = Awaited<ReturnType<typeof startNovaBench>>;

/** A directory for a CPU profile of the worker during each timed detach. Profiling slows them. */
const PROFILES = process.env.BENCH_PROFILE;
const PROFILE_FILE = '/run/worker.cpuprofile';
const ATTACH_AT_ONCE = 8;
const SCRIPTS = ['nova_timer.py', 'domains.py', 'bare_removal.py', 'bare_search.py'];
/** Stands in for the host worker's unit. */
const CGROUP = '/sys/fs/cgroup/system.slice/bench-worker';

const source = (name: string) => readFileSync(new URL(name, import.meta.url), 'utf8');

export async function startNovaBench() {
  const [guest, deployment] = await Promise.all([startGuest(), deploy()]);
  await Promise.all([
    guest.configure(deployment),
    guest.sh('unmoor hook install nova --python /usr/bin/python3'),
    installHarness(guest),
    ...SCRIPTS.map((name) => guest.write(`/opt/nova/${name}`, source(name))),
    guest.write('/opt/nova/profiler.mjs', source('profiler.js')),
  ]);
  await guest.sh(`echo 'from nova_timer import Operations' >> /opt/nova/operations.py`);
  const env = PROFILES ? { NODE_OPTIONS: '--import=/opt/nova/profiler.mjs', PROFILE_FILE } : {};
  const [rig, worker, nova] = await Promise.all([
    labRig(guest),
    guest.serveHost({ env }),
    startCompute(guest),
    deployment.serve(['control']),
  ]);
  await guest.sh(`mkdir ${CGROUP}
    for parent in ../.. ..; do echo +cpu > ${CGROUP}/$parent/cgroup.subtree_control; done
    systemctl show --value --property CPUWeight unmoor-host > ${CGROUP}/cpu.weight
    for pid in ${worker.pid} $(pgrep --parent ${worker.pid}); do echo $pid > ${CGROUP}/cgroup.procs; done`);
  const ports = await loggedIn(rig, { portals: 4 });
  // It keeps the sessions.
  await newVolume(rig, ports, 0);

  let luns = 0;
  const exportMany = (count: number) =>
    Promise.all(Array.from({ length: count }, () => exportVolume(rig, at(ports, ++luns))));

  async function attachAll(volumes: Volume[]) {
    const attached: Attached[] = [];
    for (let from = 0; from < volumes.length; from += ATTACH_AT_ONCE) {
      const some = volumes.slice(from, from + ATTACH_AT_ONCE);
      attached.push(...(await Promise.all(some.map((volume) => attach(rig, volume)))));
    }
    return attached;
  }

  const settle = () => guest.sh('udevadm settle; sleep 0.5');

  const host = { randomisesAddresses: true };
  /** The lab turns address randomisation off to run sooner. What is timed runs with it, as on any real host. */
  async function asOnARealHost<T>(work: () => Promise<T>) {
    await settle();
    const set = (level: number) => guest.sh(`echo ${level} > /proc/sys/kernel/randomize_va_space`);
    await set(host.randomisesAddresses ? 2 : 0);
    return work().finally(() => set(0));
  }

  async function secondsOfScript(script: string) {
    const python = `echo $BASHPID > ${CGROUP}/cgroup.procs; exec /usr/bin/python3 -S /opt/nova/${script}`;
    return Number(await asOnARealHost(() => guest.sh(`(${python})`)));
  }

  let profiles = 0;
  async function profiled<T>(name: string, work: () => Promise<T>) {
    if (!PROFILES) return work();
    const signalFor = (file: string) =>
      guest.sh(`rm -f ${file}; kill -USR2 ${worker.pid}; until [ -e ${file} ]; do sleep 0.1; done; cat ${file}`);
    await signalFor(`${PROFILE_FILE}.started`);
    const result = await work();
    mkdirSync(PROFILES, { recursive: true });
    writeFileSync(
      join(PROFILES, `${name.replace(/\W+/g, '-')}-${++profiles}.cpuprofile`),
      await signalFor(PROFILE_FILE),
    );
    return result;
  }

  /** For each case, the milliseconds of each step in each of its detaches, as their workflows show them. */
  const stepTimes = new Map<string, Record<string, number[]>>();
  async function noteSteps(name: string, instance: string) {
    await endedItems(deployment, instance);
    const [{ workflowId }] = await workflowsOf(deployment, instance);
    const steps = await deployment.stepResults(workflowId);
    const times = stepTimes.get(name) ?? {};
    stepTimes.set(name, times);
    for (const step of STEPS) {
      const tries = steps.filter((each) => each.name === step);
      expect(tries).not.toEqual([]);
      const ms = tries.reduce((sum, { result }) => sum + (result.ranAhead?.ms ?? 0), 0);
      times[step] = [...(times[step] ?? []), ms];
    }
  }

  /** Deletes the stopped instances at once, checks that their volumes are gone, and gives the disconnects' seconds. */
  async function timeDelete(name: string, side: Side, instances: string[], volumes: Volume[], hold?: object) {
    const request = { instance: instances[0], instances, hold, stock: side === 'stock' };
    const run = (): Promise<number> => nova.run('timed_delete', request);
    const seconds = await asOnARealHost(() => (side === 'unmoor' ? profiled(name, run) : run()));
    const state = JSON.stringify(await rig.observe());
    expect(volumes.filter(({ wwid }) => state.includes(wwid))).toEqual([]);
    if (side === 'unmoor') for (const instance of instances) await noteSteps(name, instance);
    return seconds;
  }

  return {
    guest,
    rig,
    worker,
    host,
    stepTimes,
    exportMany,
    attachAll,

    /** Each group is one instance's volumes. With `holdSeconds`, the first is kept open that long into its disconnect. */
    async detach(name: string, side: Side, groups: Volume[][], holdSeconds?: number) {
      const attached = await attachAll(groups.flat());
      const pathOf = ({ id }: Volume) => `/dev/${attached.find((volume) => volume.id === id)?.device}`;
      const instances: string[] = [];
      for (const group of groups) {
        const server = nova.server();
        const volumes = group.map((volume) => cinderVolume(volume, { data: { device_path: pathOf(volume) } }));
        await server.run('adopt', { volumes, stock: side === 'stock' });
        instances.push(server.id);
      }
      const hold = holdSeconds && { device: pathOf(attached[0]), seconds: holdSeconds };
      return timeDelete(name, side, instances, attached, hold || undefined);
    },

    /** The seconds that the kernel alone takes to remove these volumes. */
    async removeBare(volumes: Volume[]) {
      const maps = (await attachAll(volumes)).map(({ device }) => device);
      return secondsOfScript(`bare_removal.py ${maps.join(' ')}`);
    },

    /** The seconds that the kernel alone takes to answer a detach's reads of the whole host. */
    searchBare: () => secondsOfScript('bare_search.py'),

    /** The seconds of the volume's connect, through os-brick. It is detached again afterwards. */
    async connect(side: Side, volume: Volume) {
      await guest.sh(`multipath -a ${volume.wwid}`);
      const server = nova.server();
      const request = { volumes: [cinderVolume(volume)], stock: side === 'stock' };
      const seconds = await asOnARealHost(() => server.run('timed_boot', request));
      await settle();
      await server.run('delete', { stock: side === 'stock' });
      if (side === 'unmoor') await endedItems(deployment, server.id);
      return seconds as number;
    },

    /** Starts stand-ins for running guests, the first of which each have one of these volumes open. */
    async runDomains(count: number, volumes: Attached[]) {
      const disks = Array.from({ length: count }, (_, n) =>
        volumes[n] ? `${volumes[n].id}=/dev/${volumes[n].device}` : '-',
      );
      const child = guest.spawn(`exec /usr/bin/python3 -S /opt/nova/domains.py ${disks.join(' ')}`);
      await Promise.race([once(child.stdout, 'data'), child.then(({ stderr }) => expect.fail(String(stderr)))]);
      return async () => {
        child.stdin.end();
        await child;
      };
    },

    untilLoggedOut: (iqn: string) =>
      eventually(async () => expect(JSON.stringify(await rig.observe())).not.toContain(iqn)),

    async close() {
      await nova.close();
      await guest.close();
      await deployment.close();
    },
  };
}
