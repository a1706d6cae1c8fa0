// Two volumes with one WWID, on targets that number their ports.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { expect as expectNow, test as plainTest } from 'vitest';
import { portsInGroups } from '../../src/host/machine/port-groups.ts';
import { iscsi, type PlainHost, wwidOf } from '../support/plain-host.ts';
import { refusedAs, test } from './fixture.ts';

const A = wwidOf(1);
const volumeId = randomUUID();
const force = { reason: 'test', by: 'operator' };
const [here, elsewhere] = [iscsi(1, 1), iscsi(1, 1, 'iqn.2001-04.com.example:b')];
const REQUESTS = [
  ['an address', { volumeId, addresses: here }],
  ['only a WWID', { wwid: A }],
] as const;

/** Our volume is on port 1. */
function attachTwins({ kernel }: PlainHost, twinPort: number, policy: 'multipath' | 'blacklisted' = 'multipath') {
  kernel.volumes.set(A, { wwid: A, data: '', policy, ports: 0 });
  kernel.volumes.set('twin', { wwid: A, data: '', policy, ports: twinPort - 1 });
  kernel.attach(A, here);
  return kernel.attach('twin', elsewhere);
}

for (const [given, request] of REQUESTS) {
  test.for([
    ['the same port number', 1],
    ['a port list of its own', 2],
  ] as const)(`given ${given}, a twin with %s is refused`, async ([, port], { site, expect }) => {
    attachTwins(site, port);
    expect(await site.detach([request], { force })).toMatchObject(refusedAs('wwid-clash'));
    expect(site.kernel.removals).toEqual([]);
  });

  test(`given ${given}, a port list that is late is waited for`, async ({ site, expect }) => {
    attachTwins(site, 2);
    const { listPorts } = site.devices;
    const answer = new AbortController();
    site.devices.listPorts = async (disk) => {
      if (!answer.signal.aborted) await once(answer.signal, 'abort');
      return listPorts(disk);
    };
    expect(await site.stepwise([request])('inspect')).toMatchObject({ blocker: { code: 'path-unsure' } });
    answer.abort();
    expect(await site.detach([request], { force })).toMatchObject(refusedAs('wwid-clash'));
  });

  test(`given ${given}, a second target in the port list is a path`, async ({ site, expect }) => {
    site.kernel.createVolume(A);
    site.kernel.attach(A, [...here, ...elsewhere]);
    expect(await site.detach([request])).toMatchObject([{ outcome: 'detached' }]);
    expect(site.kernel.disksOf(A)).toEqual([]);
  });
}

test("a twin's port list saves it after our volume was unmapped", async ({ site, expect }) => {
  attachTwins(site, 2, 'blacklisted');
  site.kernel.unexport(A, here);
  expect(await site.detach([{ volumeId, addresses: here }], { force })).toMatchObject([{ outcome: 'detached' }]);
  expect(site.kernel.disksOf(A)).toMatchObject([{ address: elsewhere[0] }]);
});

plainTest.each([
  ['two groups', '0000001c 00cf000000020002 00000001 00000203 02cf000100020001 00000007', [1, 0x203, 7]],
  ['room to spare', '0000000c 00cf000000020001 00000005 00000000', [5]],
  ['no group', '00000000', undefined],
  ['more than was read', '00000010 00cf000000020002 00000001', undefined],
  ['a group that overruns', '0000000c 00cf000000020002 00000001 00000002', undefined],
])('a reply with %s', (_, hex, ports) => {
  expectNow(portsInGroups(Buffer.from(hex.replaceAll(' ', ''), 'hex'))).toEqual(ports);
});
