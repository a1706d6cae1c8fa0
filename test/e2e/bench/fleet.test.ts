// The settings in deploy/temporal under the long polls of 1,000 hosts, on a real server and behind the real gateway.
import { mkdtempSync, readdirSync, readFileSync, readlinkSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { temporalBinary } from '../../../src/roles/temporal-binary.ts';
import { startSimulatedHost } from '../../../src/sim/host/server.ts';
import { freePort } from '../../../src/util/ports.ts';
import { gatewayRig } from '../../gateway/rig.ts';
import { deploy } from '../../support/deployment.ts';
import { iscsi, wwidOf } from '../../support/plain-host.ts';
import { POLLS_PER_HOST, shippedSettings } from '../../support/shipped-temporal.ts';
import { cpuSeconds, median, peakMegabytes, results, secondsOf } from './measure.ts';
import { CONNECTIONS_PER_HOST, startPollers } from './pollers.ts';

const HOSTS = Number(process.env.BENCH_HOSTS ?? 1000);
const fact = results('MEASURE', 'VALUE');

/** The embedded server, which has Temporal's default limits, with these settings added. */
async function serverWith(settings: Record<string, unknown>) {
  const dir = mkdtempSync(join(tmpdir(), 'unmoor-'));
  const metricsPort = await freePort();
  const flags = Object.entries(settings).map(
    ([key, value]) => `--dynamic-config-value '${key}=${JSON.stringify(value)}'`,
  );
  const script = `#!/bin/sh\nexec ${await temporalBinary()} "$@" --metrics-port ${metricsPort} ${flags.join(' ')}\n`;
  writeFileSync(join(dir, 'temporal'), script, { mode: 0o755 });
  const cloud = await deploy({ temporal: { binary: join(dir, 'temporal') } });
  const gateway = await gatewayRig(cloud);
  const { pid: gatewayPid } = await cloud.serve(['gateway'], { waitFor: 'gateway is ready' });
  onTestFinished(async () => {
    await gateway.close();
    await cloud.close();
    rmSync(dir, { recursive: true });
  });

  /** By the server's own count. None ends in its first minute. */
  async function pollsBegun() {
    const metrics = await (await fetch(`http://127.0.0.1:${metricsPort}/metrics`)).text();
    const polls = /^service_requests\{.*namespace="default",operation="Poll.*service_name="frontend".* (\d+)$/gm;
    return [...metrics.matchAll(polls)].reduce((sum, [, count]) => sum + Number(count), 0);
  }
  return { cloud, gateway, gatewayPid, pollsBegun };
}

function connectionsOf(pid: number, port: number) {
  const sockets = readdirSync(`/proc/${pid}/fd`).map((fd) => readlinkSync(`/proc/${pid}/fd/${fd}`));
  const rows = readFileSync('/proc/net/tcp', 'utf8')
    .trim()
    .split('\n')
    .map((line) => line.trim().split(/\s+/));
  const toPort = rows.filter(([, , remote]) => Number.parseInt(remote.split(':')[1], 16) === port);
  return toPort.filter((row) => sockets.includes(`socket:[${row[9]}]`)).length;
}

test('what a real host worker keeps open', async () => {
  const { cloud, pollsBegun } = await serverWith(shippedSettings());
  // The server has pollers of its own in each namespace.
  await expect.poll(pollsBegun, { timeout: 20_000 }).toBeGreaterThan(0);
  await sleep(5000);
  const serversOwn = await pollsBegun();
  const worker = await cloud.serve(['host']);
  await sleep(5000);
  expect((await pollsBegun()) - serversOwn).toBe(POLLS_PER_HOST);
  expect(connectionsOf(worker.pid, cloud.port)).toBeLessThanOrEqual(CONNECTIONS_PER_HOST);
});

test("Temporal's default limits refuse most of the polls", async () => {
  const pollers = await startPollers(HOSTS, (await serverWith({})).gateway);
  onTestFinished(pollers.stop);
  const overLimit = () => pollers.refusals['namespace concurrent poller limit exceeded'] ?? 0;
  await expect.poll(overLimit).toBeGreaterThan((HOSTS * POLLS_PER_HOST - 1200) / 2);
  for (const [reason, count] of Object.entries(pollers.refusals)) fact(`default limits: ${reason}`, count);
});

test('the shipped settings hold every poll, and detaches go on beside them', async () => {
  const { cloud, gateway, gatewayPid } = await serverWith(shippedSettings());
  const host = await startSimulatedHost(join(cloud.dir, 'host.sock'));
  onTestFinished(host.close);
  await cloud.serve(['control']);
  const pollers = await startPollers(HOSTS, gateway);
  onTestFinished(pollers.stop);
  // It comes last, and so is the one that a limit would shut out.
  const own = await gateway.holder('compute-1');
  await sleep(20_000);
  await cloud.serve(['host'], { env: own.env });

  const times = [];
  for (const lun of [1, 2, 3]) {
    host.kernel.attach(wwidOf(lun), iscsi(lun));
    const detach = async () => expect(await own.json('detach', '--wwid', wwidOf(lun))).toMatchObject({ exitCode: 0 });
    times.push(await secondsOf(detach));
    expect([host.kernel.disks.size, host.kernel.mappings.size, host.kernel.sessions.size]).toEqual([0, 0, 0]);
  }
  await expect.poll(pollers.served, { timeout: 120_000 }).toBe(HOSTS * POLLS_PER_HOST);

  const server = cloud.temporal.serverPid();
  const [before, gatewayBefore] = [cpuSeconds(server), cpuSeconds(gatewayPid)];
  await sleep(60_000);
  fact(`Temporal with ${HOSTS} idle hosts (cores)`, (cpuSeconds(server) - before) / 60);
  fact('its memory (MB)', peakMegabytes(server));
  fact('the gateway with them (cores)', (cpuSeconds(gatewayPid) - gatewayBefore) / 60);
  fact("the gateway's memory (MB)", peakMegabytes(gatewayPid));
  fact('unmoor detach beside them (s)', median(times));
  expect(pollers.refusals).toEqual({});
});
