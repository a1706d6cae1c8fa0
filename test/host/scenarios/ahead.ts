// Nova's detach runs ahead of its workflow, under one hold of the volume's locks.
import { randomUUID } from 'node:crypto';
import { expect } from 'vitest';
import { type Point, STEPS } from './gates.ts';
import { killing, scenario } from './scenario.ts';
import { attach, eventually, loggedIn, newVolume } from './volumes.ts';

export const ahead = [
  scenario("Nova's detach of the last LUN shows its five steps, and leaves no node record", async (stage) => {
    const { ports, a } = await stage.lone();
    const gate = stage.shut(a, 'after logout');
    const work = await stage.startAsNova([a]);
    expect(await work.verdict).toBe('clean');
    await stage.expectNoDevices(a);
    await gate.release();
    await work.ends();
    await stage.expectGone(a);
    await stage.expectLoggedOut(ports);
    const steps = await stage.deployment.stepResults(work.id);
    expect([...new Set(steps.filter(({ result }) => result?.ranAhead).map(({ name }) => name))]).toEqual(STEPS);
  }),

  scenario("a connect waits for Nova's detach to end, and its workflow then leaves the new devices", async (stage) => {
    const [{ a }, instance] = [await stage.pair(), randomUUID()];
    const gate = stage.shut(a, 'before removePaths');
    const work = await stage.startAsNova([a], { instance });
    await gate.reached();
    const connecting = stage.recordConnect(a, instance);
    // The workflow starts meanwhile, and has to join the step.
    await eventually(async () => expect(await stage.deployment.completedSteps(work.id)).toContain('verify'));
    await gate.release();
    await connecting;
    const again = await attach(stage.rig, a);
    await work.ends();
    await stage.expectWorking(again);
  }),

  scenario("a path that is opened while Nova's detach is slow between two steps stays", async (stage) => {
    const { a } = await stage.pair();
    const gate = stage.shut(a, 'before removePaths');
    const work = await stage.startAsNova([a]);
    await gate.reached();
    const opener = await stage.rig.open(a.disks[0]);
    await eventually(async () => expect(await stage.deployment.completedSteps(work.id)).toContain('verify'));
    await gate.release();
    await work.blocksOn('in-use', `pid ${opener.pid}`);
    expect(await work.verdict).toBe('fail');
    await opener.release();
    await work.ends();
    await stage.expectGone(a);
  }),

  scenario("a node record that fails to delete after Nova's answer is tried again", async (stage) => {
    const { ports, a } = await stage.lone();
    const hasFailed = await stage.rig.failNodeDelete(ports[0].iqn);
    const work = await stage.startAsNova([a]);
    expect(await work.verdict).toBe('clean');
    await work.ends();
    expect(await hasFailed()).toBe(true);
    await stage.expectLoggedOut(ports);
  }),

  killing("kill -9 of the worker between any two steps of Nova's detach leaves it to the workflow", async (stage) => {
    const ports = await loggedIn(stage.rig);
    const points: Point[] = [...STEPS.map((step): Point => `before ${step}`), 'after logout'];
    const volumes = await Promise.all(points.map((_, at) => newVolume(stage.rig, ports, at + 1)));
    const gates = volumes.map((volume, at) => stage.shut(volume, points[at]));
    const works = await Promise.all(volumes.map((volume) => stage.startAsNova([volume])));
    for (const gate of gates) await gate.reached();
    await stage.killWorker();
    for (const gate of gates) await gate.release();
    await stage.startWorker();
    for (const work of works) await work.ends();
    await stage.expectGone(...volumes);
    await stage.expectLoggedOut(ports);
  }),
];
