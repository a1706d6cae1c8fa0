// CI's one short pass through the whole cloud. whole.test.ts has the rest.
import { beforeAll, expect, test } from 'vitest';
import { endedItems } from '../../nova-hook/workflows.ts';
import { bootingFrom } from './client.ts';
import { useCloud } from './fixture.ts';
import { until } from './until.ts';

const cloud = useCloud();
beforeAll(() => cloud().startWithHooks());

test("a server's delete waits for a map in use, and then leaves nothing on the host or the array", async () => {
  const { host, array, frontEnd, deployment, ...user } = cloud();
  const source = await user.createBootVolume();
  array.linkMs = Number.POSITIVE_INFINITY;
  const clone = await user.createVolume(`--source ${source.id}`);
  const server = await user.createServer(bootingFrom(clone));
  await user.expectAttached(clone, [server]);
  await until(async () => expect(await frontEnd.boots(clone.device)).toBe(1));

  const holder = await host.hold(clone);
  expect(await user.deleteServer(server)).toBe('DetachFailed');
  await user.expectAttached(clone, [server]);
  await holder.release();
  await user.expectFinished(server);
  expect(await endedItems(deployment, server)).toMatchObject([
    { state: 'done' },
    { outcome: 'detached', wwid: clone.wwid },
  ]);
  await user.expectDetached(clone);
  expect((await host.rig.observe()).sessions).toEqual([]);
  await user.volumeReaches(clone, 'deleted');
  expect(array.volume(clone.device).identifier).toContain(clone.id);
  array.finishLink(clone.device);
  await user.expectErased(clone);
  expect([...array.volumes.keys()]).toEqual([source.device]);
});
