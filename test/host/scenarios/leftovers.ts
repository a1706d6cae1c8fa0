// `unmoor scan`, on a host that has had no hook.
import { expect } from 'vitest';
import { alone } from './scenario.ts';
import type { Stage } from './stage.ts';
import { devicesOf, eventually, exportVolume, loggedIn, newVolume } from './volumes.ts';

async function scan({ runOnHost }: Stage, ...flags: string[]) {
  const { exitCode, stdout } = await runOnHost(['scan', ...flags]);
  expect(exitCode, stdout).toBe(0);
  return JSON.parse(stdout);
}

export const leftovers = [
  alone('scan names each leftover, and --clean removes the provably dead and nothing else', async (stage) => {
    const { rig } = stage;
    const [ports, [idle], local] = await Promise.all([
      loggedIn(rig),
      loggedIn(rig, { portals: 1, scan: 'auto' }),
      rig.addLocalDisk(),
    ]);
    const [pathless, gone, reused, held, unused, busy] = await Promise.all(
      [1, 2, 3, 4, 5, 6].map((lun) => newVolume(rig, ports, lun)),
    );
    const [opener, holder] = await Promise.all([pathless, held, busy].map(({ device }) => rig.open(device)));
    await rig.deleteDisks(pathless.disks);
    await eventually(async () => expect((await devicesOf(rig, pathless)).map?.slaves).toEqual([]));
    await opener.release();
    for (const { wwid } of [gone, reused, held]) await rig.unmap(wwid);
    const tenant = await exportVolume(rig, reused.addresses);
    await holder.write('queued');
    const synced = holder.fsync();
    await eventually(async () => expect(await rig.stuckTasks()).toContain(holder.command));

    const expected = [
      { kind: 'pathless-map', wwid: pathless.wwid, cleanable: true },
      { kind: 'lun-gone', wwid: gone.wwid, cleanable: true },
      { kind: 'lun-reused', wwid: reused.wwid, cleanable: true },
      { kind: 'lun-gone', wwid: held.wwid, cleanable: false, cause: expect.stringContaining(`pid ${holder.pid}`) },
      { kind: 'unused', wwid: unused.wwid, cleanable: false },
      { kind: 'idle-session', subject: expect.stringContaining(idle.iqn) },
      { kind: 'auto-scan', subject: idle.iqn },
      { kind: 'd-state', subject: `${holder.command} (pid ${holder.pid})` },
    ];
    // udev opens a new map for a moment, and the volume is then in use.
    await eventually(async () => {
      const { findings } = await scan(stage, '--clean', '--dry-run');
      for (const finding of expected) {
        expect(findings).toContainEqual(expect.objectContaining({ ...finding, remedy: expect.stringMatching(/\w/) }));
      }
      for (const { wwid } of [busy, local]) expect(JSON.stringify(findings)).not.toContain(wwid);
    });
    await stage.expectUntouched(gone);

    await scan(stage, '--clean', '--wait', '120');
    await eventually(() => stage.expectGone(pathless, gone, reused));
    for (const volume of [held, unused, busy]) await stage.expectUntouched(volume);
    expect((await stage.loginsTo([idle])).sessions).toHaveLength(1);
    expect((await devicesOf(rig, local)).disks).toHaveLength(1);
    expect(await rig.stored(tenant.wwid)).toBe('');

    await rig.map(held.wwid, held.addresses);
    expect(await synced).toBe('ok');
  }),
];
