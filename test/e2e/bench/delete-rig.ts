// A simulated cloud with unmoor's default settings, and volumes in it that `unmoor delete` may take by id alone.
import { randomUUID } from 'node:crypto';
import { expect, onTestFinished } from 'vitest';
import { startSimulatedRig } from '../../support/cloud-rig.ts';
import { cpuSeconds, secondsOf } from './measure.ts';

export const SLOW_ARRAY = { read: 200, write: 1000, job: 1000 };
export const INSTANT_ARRAY = { read: 0, write: 0, job: 0 };

export const times = <T>(count: number, make: (at: number) => T) => Array.from({ length: count }, (_, at) => make(at));

export type DeleteRig = Awaited<ReturnType<typeof startDeleteRig>>;

/** It is closed when the test ends, so that each case starts from an empty Temporal. */
export async function startDeleteRig() {
  const rig = await startSimulatedRig({ array: { poll_interval: '1s', max_poll_interval: '60s' } });
  let closing: Promise<void> | undefined;
  const close = () => {
    closing ??= rig.close();
    return closing;
  };
  onTestFinished(close);
  const { array, deployment, openstack, control } = rig;

  /** A volume that Cinder has in `error_deleting`. Cinder's driver does not know its device, so only unmoor can erase it. */
  function stuck(place = (volumeId: string) => array.addVolume({ volumeId })) {
    const volumeId = randomUUID();
    openstack.state.addVolume({ id: volumeId, status: 'error_deleting' });
    return { volumeId, device: place(volumeId) };
  }

  /** Clones that are `error_deleting`, ten of each source. */
  function clones(count: number, link: { copy?: boolean; readyInMs?: number }) {
    const sources = times(Math.ceil(count / 10), () => array.addVolume({ volumeId: randomUUID() }));
    return times(count, (at) =>
      stuck((volumeId) => array.addClone(sources[at % sources.length], { volumeId, ...link })),
    );
  }

  async function run(args: string[], exitCode = 0) {
    const result = await deployment.cli(args);
    expect(result.exitCode, result.all.slice(-2000)).toBe(exitCode);
    return result.stdout;
  }

  const count = async (query: string) =>
    (await deployment.client.workflow.count(`ExecutionStatus = 'Running' AND ${query}`)).count;

  return {
    ...rig,
    close,
    run,
    timed: (args: string[], exitCode = 0) => secondsOf(() => run(args, exitCode)),
    plain: (count: number) => times(count, () => stuck()),
    clones,
    copying: (count: number) => clones(count, { copy: true, readyInMs: Number.POSITIVE_INFINITY }),
    /** Resolves once just so many open workflows match the query. */
    untilOpen: (expected: number, query = "WorkflowType = 'deleteVmaxVolume'") =>
      expect.poll(() => count(query), { timeout: 3_600_000, interval: 1000 }).toBe(expected),
    expectGone(volumes: { volumeId: string; device: string }[]) {
      const isLeft = ({ volumeId, device }) => array.volumes.has(device) || openstack.state.volumes.has(volumeId);
      expect(volumes.filter(isLeft)).toEqual([]);
    },
    /** Gives a function that says how many seconds of CPU each has used since. */
    cpuMeter() {
      const pids = [deployment.temporal.serverPid(), control.pid];
      const before = pids.map(cpuSeconds);
      return () => {
        const [temporal, worker] = pids.map((pid, at) => cpuSeconds(pid) - before[at]);
        return { temporal, worker };
      };
    },
  };
}

export const idsOf = (volumes: { volumeId: string }[]) => volumes.map(({ volumeId }) => volumeId);
