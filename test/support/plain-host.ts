// The real host code on a simulated kernel, in this process and without Temporal.
import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pino } from 'pino';
import type { DetachInput } from '../../src/contract/detach-request.ts';
import type { Task } from '../../src/contract/job.ts';
import type { Address, VolumeRequest } from '../../src/contract/volume.ts';
import { detachSteps, type RunbookStep } from '../../src/host/detach/detach-steps.ts';
import type { Host } from '../../src/host/host.ts';
import { Records } from '../../src/host/state/records.ts';
import { type AheadOptions, runAhead } from '../../src/nova-hook/run-ahead.ts';
import { simulatedMachine, startSimulatedHost } from '../../src/sim/host/server.ts';
import { jobOf, tasksOf } from '../../workflows/detach/jobs.ts';

export type PlainHost = Awaited<ReturnType<typeof plainHost>>;

export const wwidOf = (n: number) => `36001405${String(n).padStart(25, '0')}`;

export const iscsi = (lun: number, portals = 2, iqn = 'iqn.2001-04.com.example:a'): Address[] =>
  Array.from({ length: portals }, (_, n) => ({ transport: 'iscsi', portal: `192.0.2.${n + 1}:3260`, iqn, lun }));

export const domainXml = (instance: string, serial: string, source: string, running = false) => {
  const disk = `<disk type='block'><source dev='${source}'/><serial>${serial}</serial></disk>`;
  const xml = `<domain><name>instance-1</name><uuid>${instance}</uuid><devices>${disk}</devices></domain>`;
  return running ? `<domstatus state='running'>${xml}</domstatus>` : xml;
};

export async function plainHost() {
  const dir = mkdtempSync(join(tmpdir(), 'unmoor-'));
  const simulated = await startSimulatedHost(join(dir, 'host.sock'));
  const host: Host = {
    name: 'compute-1',
    machine: simulatedMachine(join(dir, 'host.sock')),
    records: new Records(dir),
    osBrickLock: join(dir, 'os-brick-connect_volume'),
    libvirtDirs: ['/etc/libvirt/qemu'],
    parkAfterMs: 0,
  };
  host.records.prepare();

  const inputOf = (volumes: Partial<VolumeRequest>[], terms: Partial<DetachInput> = {}): DetachInput => ({
    format: 1,
    host: host.name,
    volumes: volumes.map((volume) => ({ addresses: [], ...volume })),
    ticket: randomUUID(),
    requestedAt: Date.now(),
    origin: { by: 'test' },
    ...terms,
  });

  return {
    ...simulated,
    dir,
    host,
    /** Runs until each volume has ended or is blocked. */
    detach(volumes: Partial<VolumeRequest>[], terms?: Partial<DetachInput>, around?: AheadOptions['around']) {
      const options = { log: pino({}, { write() {} }), signal: AbortSignal.timeout(30_000), around };
      return runAhead(host, inputOf(volumes, terms), options);
    },
    /** Gives a way to run the steps of one request one at a time. */
    stepwise(...request: Parameters<typeof inputOf>) {
      const input = inputOf(...request);
      const job = jobOf(input, tasksOf(input.volumes, input.force));
      const attempt = { audit() {}, signal: new AbortController().signal };
      const runOn = async (tasks: Task[], steps: RunbookStep[]) => {
        let outcomes = [];
        for (const step of steps) ({ outcomes } = await detachSteps(host)[step]({ ...job, tasks }, attempt));
        return outcomes[0];
      };
      /** `only` serves one volume, as a step does once that has had to wait. */
      const only = (index: number, ...steps: RunbookStep[]) => runOn([job.tasks[index]], steps);
      return Object.assign((...steps: RunbookStep[]) => runOn(job.tasks, steps), { only });
    },
    /** Writes the record as the Nova hook does. */
    async connect(volume: string, wwid: string, instance: string) {
      const earlier = host.records.byVolume(volume);
      const generation = (earlier?.generation ?? 0) + 1;
      const instances = { ...earlier?.instances, [instance]: generation };
      await host.records.save({
        format: 1,
        volume,
        wwid,
        generation,
        instances,
        state: 'connected',
        connectedAt: Date.now(),
      });
      rmSync(join(host.records.dir, 'wwids', wwid));
      symlinkSync(`../volumes/${volume}.json`, join(host.records.dir, 'wwids', wwid));
    },
    async close() {
      host.machine.close();
      await simulated.close();
      rmSync(dir, { recursive: true, force: true });
    },
  };
}
