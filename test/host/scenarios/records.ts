// A connect always wins over an older detach, and a detach outlasts its worker and its host.
import { randomUUID } from 'node:crypto';
import { expect } from 'vitest';
import { type Point, STEPS } from './gates.ts';
import { killing, scenario } from './scenario.ts';
import type { Stage } from './stage.ts';
import { attach, exportVolume, loggedIn, newVolume, type Volume } from './volumes.ts';

const SUPERSEDED = { state: 'superseded' };
const BEFORE_EACH = STEPS.map((step): Point => `before ${step}`);
const AFTER_EACH = STEPS.map((step): Point => `after ${step}`);

/** For each point, a volume of its own instance whose detach has been stopped there. They share two sessions. */
async function stoppedAt(stage: Stage, points: Point[]) {
  const ports = await loggedIn(stage.rig);
  const prepare = async (point: Point, index: number) => {
    const [volume, instance] = [await newVolume(stage.rig, ports, index + 1), randomUUID()];
    await stage.recordConnect(volume, instance);
    return { point, volume, instance, gate: stage.shut(volume, point) };
  };
  const stop = async (each: Awaited<ReturnType<typeof prepare>>) => {
    const ticket = randomUUID();
    const work = await stage.start([each.volume], { instance: each.instance, ticket });
    await each.gate.reached();
    return { ...each, ticket, work };
  };
  return { ports, stopped: await Promise.all((await Promise.all(points.map(prepare))).map(stop)) };
}

/** As the hook and os-brick would, whatever is left of the volume. */
async function reconnect(stage: Stage, volume: Volume, instance: string) {
  await stage.recordConnect(volume, instance);
  await stage.rig.scanLuns(volume.addresses, volume.wwid);
  await stage.rig.adoptPaths(volume.wwid);
  return attach(stage.rig, volume);
}

export const records = [
  scenario('a connect before any step of a running detach wins', async (stage) => {
    const { stopped } = await stoppedAt(stage, BEFORE_EACH);
    await Promise.all(
      stopped.map(async ({ volume, instance, gate, work }) => {
        const again = await reconnect(stage, volume, instance);
        await gate.release();
        await work.ends(SUPERSEDED);
        await stage.expectWorking(again);
      }),
    );
  }),

  scenario('a connect wins over steps that have timed out and run late', async (stage) => {
    const { stopped } = await stoppedAt(stage, ['before flush', 'before removePaths']);
    await Promise.all(
      stopped.map(async ({ volume, instance, ticket, gate, work, point }) => {
        // A second attempt at the same step, as Temporal makes when the first has timed out but is still running.
        const volumes = [{ volumeId: volume.id, wwid: volume.wwid, addresses: volume.addresses }];
        const second = await stage.start([volume], { instance, ticket, volumes });
        await gate.reached(2);
        const again = await reconnect(stage, volume, instance);
        const late = stage.shut(volume, point.replace('before', 'after') as Point);
        await gate.release();
        await late.reached(2);
        await late.release();
        await second.ends(SUPERSEDED);
        await work.ends(SUPERSEDED);
        await stage.expectWorking(again);
      }),
    );
  }),

  scenario('a connect ends a blocked detach, and the release then removes nothing', async (stage) => {
    const [{ a }, instance] = [await stage.lone(), randomUUID()];
    await stage.recordConnect(a, instance);
    const opener = await stage.rig.open(a.device);
    const work = await stage.start([a], { instance });
    await work.blocksOn('in-use');
    await stage.recordConnect(a, instance);
    await opener.release();
    await work.ends(SUPERSEDED);
    await stage.expectWorking(a);
  }),

  scenario('a recycled device, connected as another volume with the same WWID, ends the old detach', async (stage) => {
    const { stopped } = await stoppedAt(stage, ['before flush']);
    const [{ volume, gate, work }] = stopped;
    await stage.rig.unmap(volume.wwid);
    const recycled = await exportVolume(stage.rig, volume.addresses, { wwid: volume.wwid });
    const attached = await reconnect(stage, recycled, randomUUID());
    await gate.release();
    await work.ends(SUPERSEDED);
    await stage.expectWorking(attached);
    expect(await stage.detach([volume])).toMatchObject({ exitCode: 4, items: [SUPERSEDED] });
    await stage.expectUntouched(attached);
  }),

  killing('kill -9 of the worker after each step, recorded or not, costs only that step', async (stage) => {
    const { ports, stopped } = await stoppedAt(stage, [...AFTER_EACH, ...BEFORE_EACH.slice(1)]);
    await stage.killWorker();
    for (const { gate } of stopped) await gate.release();
    await stage.startWorker();
    for (const { work } of stopped) {
      await work.ends();
      const steps = await stage.deployment.completedSteps(work.id);
      // A step that has to wait is tried again, and a logout loops back while a neighbour's disk is half deleted.
      const firstPass = steps
        .slice(0, steps.indexOf('logout') + 1)
        .filter((step) => step !== 'watch' && step !== 'ping');
      expect(firstPass.filter((step, index) => step !== firstPass[index - 1])).toEqual(STEPS);
      expect(firstPass.filter((step) => step === 'verify')).toHaveLength(1);
      expect(steps.filter((step) => step === 'inspect')).toHaveLength(1);
    }
    await stage.expectGone(...stopped.map(({ volume }) => volume));
    await stage.expectLoggedOut(ports);
  }),

  killing('after a reboot at any step, the detach finds its volume under its new names', async (stage) => {
    const { ports, stopped } = await stoppedAt(stage, BEFORE_EACH);
    const neighbour = await newVolume(stage.rig, ports, 0);
    await stage.killWorker();
    await stage.rig.reboot();
    for (const { gate } of stopped) await gate.release();
    const kept = await attach(stage.rig, neighbour);
    await stage.startWorker();
    for (const { work } of stopped) await work.ends();
    await stage.expectGone(...stopped.map(({ volume }) => volume));
    await stage.expectWorking(kept);
  }),
];
