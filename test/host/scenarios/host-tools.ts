// The host's own tools and files at their worst: hidden holders, an iscsid that won't log out, and odd domains.
import { randomUUID } from 'node:crypto';
import { expect } from 'vitest';
import type { Guest } from '../../e2e/lab/guest.ts';
import { KERNEL_HOLDERS, PROCESS_HOLDERS } from '../../e2e/lab/holders.ts';
import { labOnly, type Scenario, scenario } from './scenario.ts';
import type { Stage } from './stage.ts';
import { domainXml, eventually, loggedIn, newVolume } from './volumes.ts';

const guestOf = (stage: Stage) => (stage as Stage & { guest: Guest }).guest;
const upsettingIscsid = (name: string, run: Scenario['run']): Scenario => ({ ...labOnly(name, run), alone: true });
const OWING = { state: 'done', outcome: 'detached', message: expect.stringContaining('left to the host worker') };

/** The holders take turns on one disk, which must outlast them all. */
function heldBy(what: string, holders: typeof PROCESS_HOLDERS) {
  return labOnly(`a disk with no map stays for ${what}`, async (stage) => {
    const a = await newVolume(stage.rig, await loggedIn(stage.rig, { portals: 1 }), 1, { multipath: false });
    for (const [way, hold] of Object.entries(holders)) {
      const holder = await hold(guestOf(stage), a.device);
      try {
        const work = await stage.start([a]);
        await work.reaches({ blocker: { code: 'in-use', message: expect.stringContaining(holder.name) } });
        await work.handle.terminate(way);
        await stage.expectUntouched(a);
      } finally {
        await holder.release();
      }
    }
    await stage.detachCleanly([a]);
  });
}

export const hostTools = [
  heldBy('a process that hides it', PROCESS_HOLDERS),
  heldBy('a holder in the kernel', KERNEL_HOLDERS),

  upsettingIscsid(
    'open-iscsi 228: a session whose target has gone fails no detach, and is logged out later',
    async (stage) => {
      const ports = await loggedIn(stage.rig, { portals: 1 });
      const a = await newVolume(stage.rig, ports, 1, { multipath: false });
      const [session] = (await stage.loginsTo(ports)).sessions;
      const guest = guestOf(stage);
      // With no map to shorten it, the kernel would wait two minutes for the target.
      await guest.sh(`echo 1 > /sys/class/iscsi_session/${session}/recovery_tmo`);
      await stage.rig.cut(ports);
      await eventually(async () =>
        expect(await guest.sh(`cat /sys/class/iscsi_session/${session}/state`)).toBe('FREE'),
      );
      // An iscsid that starts now can't take the session over, and refuses to log out of it until it has.
      await guest.sh('systemctl restart iscsid');

      await (await stage.start([a])).ends(OWING);
      await stage.expectGone(a);
      await stage.rig.restore(ports);
      await eventually(() => stage.expectLoggedOut(ports));
    },
  ),

  upsettingIscsid("an iscsiadm that never returns is ended, and os-brick's lock is released", async (stage) => {
    const { a, ports } = await stage.lone();
    const signal = (name: string) => guestOf(stage).sh(`systemctl kill --signal ${name} iscsid`);
    await signal('STOP');
    try {
      await (await stage.start([a])).ends(OWING);
      await stage.expectGone(a);
      await (await stage.rig.holdBrickLock()).release();
    } finally {
      await signal('CONT');
    }
    await eventually(() => stage.expectLoggedOut(ports));
  }),

  scenario('a deep backing chain or a damaged domain file holds up only the volume that it names', async (stage) => {
    const ports = await loggedIn(stage.rig);
    const [deep, torn, free] = await Promise.all([1, 2, 3].map((lun) => newVolume(stage.rig, ports, lun)));
    const [first, second] = [randomUUID(), randomUUID()];
    const chain = `${'<backingStore type="file"><source file="/base"/>'.repeat(110)}${'</backingStore>'.repeat(110)}`;
    const domains = [
      await stage.rig.defineDomain(first, domainXml(first, deep).replace('<target', `${chain}<target`), 'running'),
      await stage.rig.defineDomain(second, domainXml(second, torn).split('</serial>')[0], 'running'),
    ];
    const work = await stage.start([deep, torn, free]);
    await work.reaches({ outcome: 'detached' }, free);
    const naming = (words: string) => ({
      blocker: { code: 'other-instance', message: expect.stringContaining(words) },
    });
    await work.reaches(naming(`instance-${first.slice(0, 8)}`), deep);
    await work.reaches(naming(`${second}.xml`), torn);
    for (const volume of [deep, torn]) await stage.expectUntouched(volume);

    for (const domain of domains) await domain.release();
    await work.ends();
    await stage.expectGone(deep, torn, free);
  }),
];
