// What can go wrong around a detach. Each fault takes a cycle's volumes from attached to detached.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { reservedByAnother } from '../../host/scenarios/no-io.ts';
import { at, type IscsiPort, type Opener, type Port } from '../../host/scenarios/rig.ts';
import type { Stage } from '../../host/scenarios/stage.ts';
import { type Attached, arrived, domainXml, eventually, loggedIn, type Volume } from '../../host/scenarios/volumes.ts';

type Work = Awaited<ReturnType<Stage['start']>> & { verdict?: Promise<string | undefined> };

export interface Round {
  stage: Stage;
  instance: string;
  ports: Port[];
  volumes: Attached[];
  /** Has the first volume open, with a write that is still dirty. */
  opener: Opener;
  delayMs: number;
  /** Records a connect, as the hook does. */
  connect(volume: Volume): Promise<void>;
  /** As Nova or as the command, whichever the cycle has drawn. */
  detach(volumes: Attached[]): Promise<Work>;
  untouched(volumes: Attached[]): Promise<unknown>;
  /** Runs one disruption of the whole site at a time. */
  disrupt(work: () => Promise<void>): Promise<void>;
  /** Takes targets and volumes off the array. */
  discard(ports: IscsiPort[], wwids: string[]): Promise<unknown>;
}

export interface Fault {
  needs?: ('record' | 'Nova' | 'iSCSI')[];
  /** Devices may stay, or come back, until the array unmaps them. */
  leavesDevices?: true;
  /** It takes a path away itself, so the map is not the first device to go. */
  removesPath?: true;
  run(round: Round): Promise<unknown>;
}

const DONE = { state: 'done' };
const FORCE = { reason: 'soak', by: 'soak' };

async function closeAndDetach({ opener, detach, volumes }: Round) {
  await opener.release();
  const work = await detach(volumes);
  await work.ends(DONE);
  if (work.verdict) expect(await work.verdict).toBe('clean');
}

/** Starts the detach, and waits until all but the first volume have gone. */
async function blockedOn(code: string, { detach, volumes, untouched }: Round) {
  const [first, ...others] = volumes;
  const work = await detach(volumes);
  await work.reaches({ blocker: { code } });
  await Promise.all(others.map((volume) => work.reaches(DONE, volume)));
  await untouched([first]);
  return work;
}

/** Not even force takes the first volume, or any other in its place. */
async function expectRefused(code: string, { stage, instance, volumes }: Round) {
  await (await stage.start([volumes[0]], { instance, force: FORCE })).ends({ state: 'refused', blocker: { code } });
}

export const FAULTS = {
  none: { run: closeAndDetach },

  holder: {
    async run(round) {
      const work = await blockedOn('in-use', round);
      await round.opener.release();
      await work.ends(DONE);
    },
  },

  force: {
    leavesDevices: true,
    async run(round) {
      const work = await blockedOn('in-use', round);
      await work.handle.signal('force', 'soak');
      await work.reaches({ outcome: 'quarantined', writesLost: false });
      expect(await round.opener.read()).toBe('EIO');
      await round.opener.release();
      await work.ends(DONE);
    },
  },

  reconnect: {
    needs: ['record'],
    async run(round) {
      const [first] = round.volumes;
      const work = await blockedOn('in-use', round);
      await round.connect(first);
      await round.opener.release();
      await work.reaches({ state: 'superseded' });
      await work.ends({});
      await round.untouched([first]);
      await closeAndDetach({ ...round, volumes: [first] });
    },
  },

  rescan: {
    leavesDevices: true,
    async run({ stage, ports, opener, detach, volumes }) {
      await opener.release();
      const loop = stage.repeat(() => stage.rig.rescan(ports));
      await (await detach(volumes)).ends(DONE);
      await loop.release();
    },
  },

  'path loss': {
    needs: ['iSCSI'],
    async run({ stage, ports, opener, detach, volumes }) {
      await opener.release();
      await stage.rig.cut([ports[0] as IscsiPort]);
      await (await detach(volumes)).ends(DONE);
    },
  },

  kill: {
    async run({ stage, opener, detach, volumes, delayMs, disrupt }) {
      await opener.release();
      const work = await detach(volumes);
      await sleep(delayMs);
      await disrupt(() => stage.killWorker().then(stage.startWorker));
      await work.ends(DONE);
    },
  },

  'Temporal frozen': {
    needs: ['Nova'],
    async run({ stage, opener, detach, volumes, disrupt }) {
      await opener.release();
      const temporal = stage.deployment.temporal.serverPid();
      let work: Work | undefined;
      await disrupt(async () => {
        process.kill(temporal, 'SIGSTOP');
        try {
          work = await detach(volumes);
          expect(await work.verdict).toBe('clean');
          await stage.expectNoDevices(...volumes);
        } finally {
          process.kill(temporal, 'SIGCONT');
        }
      });
      await work?.ends(DONE);
    },
  },

  'running guest': {
    needs: ['record'],
    async run(round) {
      const { stage, instance, volumes } = round;
      const domain = await stage.rig.defineDomain(instance, domainXml(instance, volumes[0]), 'running');
      await expectRefused('guest-running', round);
      await round.untouched(volumes);
      await domain.release();
      await closeAndDetach(round);
    },
  },

  "a record with another volume's WWID": {
    needs: ['record'],
    async run(round) {
      const [first, second] = round.volumes;
      await round.opener.release();
      await round.connect({ ...first, wwid: second.wwid });
      await expectRefused('unidentified', round);
      await round.untouched(round.volumes);
      for (const volume of [first, second]) await round.connect(volume);
      await closeAndDetach(round);
    },
  },

  'damaged record': {
    needs: ['record'],
    async run(round) {
      await round.opener.release();
      const damage = await round.stage.damageRecord(round.volumes[0].id);
      const work = await blockedOn('step-failed', round);
      await damage.release();
      await work.ends(DONE);
    },
  },

  'another volume with its WWID': {
    needs: ['iSCSI'],
    async run(round) {
      const { rig, expectUntouched, expectLoggedOut } = round.stage;
      const [first] = round.volumes;
      await round.opener.release();
      const theirs = await loggedIn(rig, { portals: 1 });
      const [twin, addresses] = [await rig.createTwin(first.wwid), at(theirs, 1)];
      await rig.map(twin, addresses);
      await rig.scanLuns(addresses);
      const both = await arrived(rig, { ...first, addresses: [...first.addresses, ...addresses] });
      await expectRefused('wwid-clash', round);
      await expectUntouched(both);
      await rig.unmap(twin);
      await closeAndDetach(round);
      await eventually(() => expectLoggedOut(theirs));
      await round.discard(theirs, [twin]);
    },
  },

  "another host's reservation": {
    removesPath: true,
    async run(round) {
      await round.opener.release();
      await reservedByAnother(round.stage, round.volumes[0]);
      await closeAndDetach(round);
    },
  },

  'standby ports': {
    async run(round) {
      await round.opener.release();
      await round.stage.rig.settle([round.volumes[0].device]);
      await round.stage.rig.setAccess(round.volumes[0].wwid, 'standby');
      await closeAndDetach(round);
    },
  },

  'unmapped with no disconnect': {
    needs: ['record'],
    async run({ stage, volumes, opener, untouched }) {
      const [first, ...others] = volumes;
      await opener.release();
      const guest = randomUUID();
      const domain = await stage.rig.defineDomain(guest, domainXml(guest, first), 'shut off');
      for (const { wwid } of volumes) await stage.rig.unmap(wwid);
      await eventually(() => stage.expectGone(...others));
      await untouched([first]);
      await domain.release();
      await eventually(() => stage.expectGone(first));
    },
  },
} satisfies Record<string, Fault>;
