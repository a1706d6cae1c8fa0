// multipathd is not always there to ask.
import { expect } from 'vitest';
import { alone } from './scenario.ts';
import { devicesOf, eventually } from './volumes.ts';

export const daemon = (['frozen', 'stopped', 'absent'] as const).map((state) =>
  alone(`a detach finishes while multipathd is ${state}`, async (stage) => {
    const { a, b } = await stage.pair();
    await stage.rig.setMultipathd(state);
    await (await stage.start([a])).ends();
    expect(await devicesOf(stage.rig, a)).toEqual({ disks: [], map: undefined });
    await stage.rig.setMultipathd('running');
    await eventually(() => stage.expectGone(a));
    await stage.expectWorking(b);
  }),
);
