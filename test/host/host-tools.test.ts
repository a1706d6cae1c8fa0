// The quick half of test/host/scenarios/host-tools.ts: what can be shown without a real SCSI stack.
import { randomUUID } from 'node:crypto';
import { closeSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { execa } from 'execa';
import { pino } from 'pino';
import { test as base, expect } from 'vitest';
import { ISCSIADM_LATE, NO_ISCSID } from '../../src/host/machine/iscsiadm-codes.ts';
import { threadsOf } from '../../src/host/machine/linux/processes.ts';
import { run } from '../../src/host/machine/linux/run.ts';
import { scanHost } from '../../src/host/scan.ts';
import { tryLockFile } from '../../src/host/state/file-lock.ts';
import { OwedLogouts } from '../../src/host/state/owed-logouts.ts';
import { startLogoutRetries } from '../../src/roles/logout-retries.ts';
import { domainXml, iscsi, type PlainHost, plainHost, wwidOf } from '../support/plain-host.ts';

const [A, B] = [wwidOf(1), wwidOf(2)];

const test = base.extend<{ site: PlainHost }>({
  // biome-ignore lint/correctness/noEmptyPattern: vitest reads the pattern
  async site({}, use) {
    const site = await plainHost();
    await use(site);
    await site.close();
  },
});

/** Detaches A while iscsiadm ends with this code, and then lets it work again. */
async function detachOwing(site: PlainHost, exitCode: number) {
  site.kernel.attach(A, iscsi(1));
  const { iscsiadm } = site.devices;
  site.devices.iscsiadm = async () => ({ exitCode, output: 'no luck' });
  const items = await site.detach([{ wwid: A }]);
  site.devices.iscsiadm = iscsiadm;
  return items;
}

async function retryUntilSettled({ host }: PlainHost) {
  const context = { settings: { host: { sweep_interval: 10 } }, log: pino({}, { write() {} }) };
  const retries = startLogoutRetries(context as never, host);
  await expect.poll(() => new OwedLogouts(host.records).all()).toEqual([]);
  await retries.stop();
}

test.for([
  ['whose target has gone', 32],
  ['whose iscsiadm hangs', ISCSIADM_LATE],
  ['whose iscsid is restarting', NO_ISCSID],
] as const)('a logout %s fails no detach, and is reported and retried', async ([, exitCode], { site }) => {
  const message = expect.stringMatching(/192\.0\.2\.1:3260 is left to the host worker.*no luck/);
  expect(await detachOwing(site, exitCode)).toMatchObject([{ outcome: 'detached', message }]);
  expect(await scanHost(site.host)).toMatchObject([{ kind: 'idle-session' }, { kind: 'idle-session' }]);
  closeSync(tryLockFile(site.host.osBrickLock));

  await retryUntilSettled(site);
  expect([site.kernel.sessions.size, site.kernel.nodeRecords.size]).toEqual([0, 0]);
});

test('a logout that is owed spares a session that has a LUN again', async ({ site }) => {
  await detachOwing(site, 32);
  site.kernel.attach(B, iscsi(2));
  await retryUntilSettled(site);
  expect([site.kernel.sessions.size, site.kernel.disksOf(B).length]).toEqual([2, 2]);
});

test('a program that ignores SIGTERM is still ended at its limit', async () => {
  expect(await run('sh', ['-c', 'trap "" TERM; exec sleep 600'], 300)).toMatchObject({ late: true });
});

test.for([
  ['cut short', (xml: string) => xml.split('</serial>')[0]],
  ['without its head', (xml: string) => xml.slice(xml.indexOf('<serial>'))],
  ['with a mangled tag', (xml: string) => xml.replace('<serial>', '<ser\0al')],
] as const)('a domain file that is %s holds up only the volume that it names', async ([, damage], { site }) => {
  const volumeId = randomUUID();
  site.kernel.attach(A, iscsi(1));
  site.kernel.attach(B, iscsi(2));
  site.kernel.files.set('/etc/libvirt/qemu/torn.xml', damage(domainXml(randomUUID(), volumeId, '/dev/dm-99', true)));
  expect(await site.detach([{ volumeId, wwid: A }, { wwid: B }])).toMatchObject([
    { state: 'blocked', blocker: { message: expect.stringContaining('torn.xml') } },
    { outcome: 'detached' },
  ]);
  expect([A, B].map((wwid) => site.kernel.disksOf(wwid).length)).toEqual([2, 0]);
});

test('the descriptors of a process whose main thread has exited are still found', async () => {
  const script = `fs.openSync('/dev/zero');
    require('koffi').load(null).func('long syscall(long, long)')(process.arch === 'x64' ? 60 : 93, 0);`;
  const child = execa(process.execPath, ['-e', script], { reject: false });
  try {
    await expect.poll(() => readFileSync(`/proc/${child.pid}/status`, 'utf8')).toMatch(/^State:\s+Z/m);
    const open = threadsOf(child.pid).flatMap((thread) =>
      thread === child.pid
        ? []
        : readdirSync(`/proc/${thread}/fd`).map((fd) => readlinkSync(`/proc/${thread}/fd/${fd}`)),
    );
    expect(open).toContain('/dev/zero');
  } finally {
    child.kill('SIGKILL');
    await child;
  }
});
