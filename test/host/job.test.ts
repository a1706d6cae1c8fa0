// What a host takes from a control worker that is newer than itself, or that knows little of a volume.
import { randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import { job } from '../../src/contract/job.ts';
import { validate } from '../../src/util/errors.ts';
import { iscsi, plainHost, wwidOf } from '../support/plain-host.ts';

function jobWith(extra: object) {
  const volume = { wwid: wwidOf(1), addresses: iscsi(1).map((address) => ({ ...address, ...extra })), ...extra };
  const task = { subject: 'a', volume, force: { reason: 'r', by: 'b', ...extra }, ...extra };
  return { format: 1, ticket: 't', requestedAt: 1, origin: { by: 'test', ...extra }, tasks: [task], ...extra };
}

test('an unknown field is ignored at every level of a job', () => {
  expect(job.parse(jobWith({ advice: 'from a later release' }))).toEqual(job.parse(jobWith({})));
});

test('a job of a higher format says to upgrade this host', () => {
  expect(() => validate(job, { ...jobWith({}), format: 2 }, 'input of flush')).toThrow('upgrade unmoor on this host');
});

test('a volume with no record and no address has no leftovers to clear, but cannot be detached', async () => {
  const site = await plainHost();
  site.kernel.attach(wwidOf(1), iscsi(1));
  const volumes = [{ volumeId: randomUUID() }];
  expect(await site.detach(volumes, { leftoversOnly: true })).toMatchObject([
    { state: 'done', outcome: 'already-gone', message: expect.stringContaining('no record') },
  ]);
  expect(await site.detach(volumes)).toMatchObject([{ state: 'refused', blocker: { code: 'unidentified' } }]);
  expect(site.kernel.removals).toEqual([]);
  await site.close();
});
