// A scenario's view of its site: the usual set-ups, the product's commands, and the usual verdicts.
import { randomInt, randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import { type DetachInput, detachRequest } from '../../../src/contract/detach-request.ts';
import { type DetachMessage, toDetachInput } from '../../../src/nova-hook/messages.ts';
import { parseConnectionInfo } from '../../../src/openstack/connection-info.ts';
import { describeWork, submit } from '../../../src/work/work.ts';
import type { Point } from './gates.ts';
import { ledger } from './ledger.ts';
import { type IscsiPort, samePort } from './rig.ts';
import type { Site } from './site.ts';
import {
  type Attached,
  connectionInfo,
  devicesOf,
  eventually,
  isMapOf,
  loggedIn,
  newVolume,
  type Volume,
} from './volumes.ts';

export type Stage = ReturnType<typeof stageOn>;
export type Transport = 'iSCSI' | 'FC';

interface AsNova {
  instance?: string;
  /** By volume id, for the volumes that have a record. */
  generations?: Map<string, number>;
  repeated?: boolean;
}

// A kept guest still has the LUNs of earlier runs.
let lastFcLun = randomInt(0, 150);

export function stageOn(site: Site) {
  const { host, deployment } = site;
  const { client } = deployment;
  const { rig, undoLater, undo, made } = ledger(site.rig);
  const infoOf = (what: Volume | object) => ('addresses' in what ? connectionInfo(what as Volume) : what);

  /** `unmoor detach`, of volumes or of connection_infos. It waits for the end, unless told otherwise. */
  async function detach(what: (Volume | object)[], flags = ['--wait', '120']) {
    const source = what.length > 0 ? ['--connection-info', '-'] : [];
    const input = JSON.stringify(what.map(infoOf));
    return deployment.json(['detach', '--host', host, ...source, ...flags], { input });
  }

  /** Starts the workflow as the command would, and gives a way to follow it. */
  async function start(volumes: Volume[], terms: Partial<DetachInput> = {}) {
    const request = detachRequest({
      format: 1,
      host,
      volumes: volumes.map((volume) => parseConnectionInfo(connectionInfo(volume))),
      ticket: randomUUID(),
      requestedAt: Date.now(),
      acceptedAt: 'start',
      origin: { by: 'scenario' },
      ...terms,
    });
    return follow(await submit(client, request), volumes);
  }

  /** Asks as Nova's hook does. `verdict` is undefined if the worker dies first, unless the request is `repeated`. */
  async function startAsNova(volumes: Volume[], { instance = randomUUID(), generations, repeated }: AsNova = {}) {
    const message: DetachMessage = {
      format: 1,
      op: 'detach',
      flow: 'detach',
      instance,
      ticket: randomUUID(),
      requestedAt: Date.now(),
      waitMs: 120_000,
      volumes: volumes.map((volume) => ({
        volumeId: volume.id,
        generation: generations?.get(volume.id) ?? 0,
        wwid: volume.wwid,
        connectionInfo: connectionInfo(volume),
      })),
    };
    const ask = () => site.callHook(message);
    const verdict = (repeated ? eventually(ask) : ask()).then((reply) => reply.verdict, nothing);
    return { ...follow(detachRequest(toDetachInput(host, message)).workflowId, volumes), verdict };
  }

  function follow(id: string, volumes: Volume[]) {
    const handle = client.workflow.getHandle(id);
    undoLater({ release: () => handle.terminate().then(nothing, nothing) });
    const reaches = (expected: object, volume = volumes[0]) =>
      eventually(async () => {
        const item = (await describeWork(client, id)).items.find(({ subject }) => subject === volume.id);
        expect(item, JSON.stringify(item)).toMatchObject(expected);
        return item;
      });
    return {
      id,
      handle,
      reaches,
      /** Waits until it is blocked for this cause, and its message has all of `naming`. */
      async blocksOn(code: string, ...naming: string[]) {
        await reaches({ state: 'blocked', blocker: { code } });
        for (const words of naming) await reaches({ blocker: { message: expect.stringContaining(words) } });
      },
      async ends(expected: object = { state: 'done', outcome: 'detached' }) {
        const { items, status } = await eventually(async () => {
          const work = await describeWork(client, id);
          expect(work.status, JSON.stringify(work.items)).not.toBe('RUNNING');
          return work;
        });
        expect(items, JSON.stringify(items)).toMatchObject(volumes.map(() => expected));
        expect(status).toBe('COMPLETED');
      },
    };
  }

  async function expectGone(...volumes: { wwid: string }[]) {
    const [{ disks, maps }, known] = await Promise.all([rig.observe(), rig.daemonPaths()]);
    const left = [...disks, ...maps, ...known].filter((device) =>
      volumes.some(({ wwid }) =>
        'uuid' in device ? device.uuid.endsWith(wwid) || isMapOf(wwid, device.uuid) : device.wwid === wwid,
      ),
    );
    expect(left).toEqual([]);
  }

  /** What must hold when Nova is answered. multipathd may not have heard of it yet. */
  async function expectNoDevices(...volumes: { wwid: string }[]) {
    for (const left of await Promise.all(volumes.map((volume) => devicesOf(rig, volume)))) {
      expect(left).toEqual({ disks: [] });
    }
  }

  /** It has the very devices that it was attached with. */
  async function expectUntouched({ wwid, device, disks }: Attached) {
    const now = await devicesOf(rig, { wwid });
    expect(now.disks).toEqual(disks);
    if (!disks.includes(device)) expect(now.map).toMatchObject({ name: device, suspended: false, slaves: disks });
  }

  async function expectWorking(volume: Attached) {
    await expectUntouched(volume);
    const [opener, text] = [await rig.open(volume.device), randomUUID()];
    await opener.write(text);
    expect([await opener.fsync(), await rig.stored(volume.wwid)]).toEqual(['ok', text]);
    await opener.release();
  }

  async function loginsTo(ports: IscsiPort[]) {
    const { sessions, nodeRecords } = await rig.observe();
    const ours = (target: (typeof nodeRecords)[number]) => ports.some((port) => samePort(port, target));
    return { sessions: sessions.filter(ours).map(({ name }) => name), nodeRecords: nodeRecords.filter(ours).length };
  }

  /** Two ports that the host can reach, and a LUN number that is free on them. */
  async function freeLun(transport: Transport) {
    if (transport === 'iSCSI') return { ports: await loggedIn(rig), lun: 1 };
    return { ports: await rig.fcTarget(), lun: ++lastFcLun };
  }

  return {
    ...site,
    rig,
    made,
    undo,
    detach,
    start,
    startAsNova,
    freeLun,
    loginsTo,
    expectGone,
    expectNoDevices,
    expectUntouched,
    expectWorking,
    expectLoggedOut: async (ports: IscsiPort[]) =>
      expect(await loginsTo(ports)).toEqual({ sessions: [], nodeRecords: 0 }),
    recordFailedConnect: async (volumeId: string, instance: string) =>
      undoLater(await site.recordFailedConnect(volumeId, instance)),
    damageRecord: async (volumeId: string) => undoLater(await site.damageRecord(volumeId)),
    shut: (volume: Volume, point: Point) => undoLater(site.gates.shut(volume, point)),

    /** Expects every volume to be detached and gone. */
    async detachCleanly(volumes: Volume[]) {
      await (await start(volumes)).ends();
      await expectGone(...volumes);
    },

    /** The same through the command, which costs a process. */
    async detachByCommand(volumes: Volume[], infos: object[] = volumes) {
      const result = await detach(infos);
      const items = volumes.map(({ wwid }) => ({ state: 'done', outcome: 'detached', wwid }));
      expect(result, JSON.stringify(result)).toMatchObject({ exitCode: 0, items });
      await expectGone(...volumes);
      return result;
    },

    /** A is the only LUN of a target with two portals. */
    async lone(options?: Parameters<typeof newVolume>[3]) {
      const ports = await loggedIn(rig);
      return { ports, a: await newVolume(rig, ports, 1, options) };
    },

    /** A is LUN 1 and B is LUN 2 of a target with two portals. */
    async pair() {
      const ports = await loggedIn(rig);
      const [a, b] = await Promise.all([1, 2].map((lun) => newVolume(rig, ports, lun)));
      return { ports, a, b };
    },

    async volumeOn(transport: Transport, options?: Parameters<typeof newVolume>[3]) {
      const { ports, lun } = await freeLun(transport);
      return newVolume(rig, ports, lun, options);
    },

    /** Does `work` over and over. Releasing it waits for one more whole round, and throws what any round threw. */
    repeat(work: () => Promise<unknown>) {
      let stopping = false;
      const rounds = (async () => {
        for (; !stopping; await sleep(50)) await work();
        await work();
      })();
      rounds.catch(nothing);
      return undoLater({
        release() {
          stopping = true;
          return rounds;
        },
      });
    },

    /** From now on, gives the order in which these devices and sessions go. */
    async watchRemovals(names: string[]) {
      const before = (await rig.removals()).length;
      return async () => [...new Set((await rig.removals()).slice(before).filter((name) => names.includes(name)))];
    },
  };
}

function nothing() {}
