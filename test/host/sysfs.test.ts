import { expect, test } from 'vitest';
import { detachSteps } from '../../src/host/detach/detach-steps.ts';
import { wwidsOf } from '../../src/host/transports/vpd.ts';
import { jobOf, tasksOf } from '../../workflows/detach/jobs.ts';
import { iscsi, plainHost, wwidOf } from '../support/plain-host.ts';

test("a page's names come in multipath's order, and a port's names are left out", () => {
  const designator = (type: number, name: Buffer) => Buffer.concat([Buffer.from([1, type, 0, name.length]), name]);
  const page = Buffer.concat([
    Buffer.alloc(4),
    designator(1, Buffer.from('LIO-ORG disk 1\0\0')),
    designator(2, Buffer.from('0123456789abcdef', 'hex')),
    designator(0x13, Buffer.from('5000097000000001', 'hex')),
    designator(3, Buffer.from('60000970000297901855533030343635', 'hex')),
  ]);
  expect(wwidsOf(page.toString('latin1'))).toEqual([
    '360000970000297901855533030343635',
    '20123456789abcdef',
    '1LIO-ORG_disk_1',
  ]);
  expect(wwidsOf('')).toEqual([]);
});

test('the files that a detach reads grow no faster than the devices of the host', async () => {
  async function reads(volumes: number) {
    const site = await plainHost();
    for (let lun = 1; lun <= volumes; lun++) site.kernel.attach(wwidOf(lun), iscsi(lun, 4));
    const files = await site.host.machine.files();
    let count = 0;
    const counted = Object.entries(files).map(([name, read]) => [name, (path: string) => ++count && read(path)]);
    site.host.machine.files = async () => Object.fromEntries(counted);
    const requests = Array.from({ length: volumes / 10 }, (_, n) => ({ addresses: iscsi(n + 1, 4) }));
    const job = jobOf({ ticket: 't', requestedAt: Date.now(), origin: { by: 'test' } }, tasksOf(requests));
    for (const step of ['inspect', 'flush']) {
      const { outcomes } = await detachSteps(site.host)[step](job, {
        audit() {},
        signal: new AbortController().signal,
      });
      expect(outcomes).toMatchObject(requests.map(() => ({ kind: 'passed' })));
    }
    await site.close();
    return count;
  }
  expect(await reads(100)).toBeLessThanOrEqual(10 * (await reads(10)));
});
