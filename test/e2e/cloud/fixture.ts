import { afterAll, afterEach, beforeAll } from 'vitest';
import { type Cloud, startCloud } from './cloud.ts';

/** One cloud for all of a file's tests. A test that fails prints the ends of the logs. */
export function useCloud(backends?: Parameters<typeof startCloud>[1]) {
  const closing: Parameters<typeof startCloud>[0] = [];
  let cloud: Cloud;
  beforeAll(async () => {
    cloud = await startCloud(closing, backends);
  });
  afterAll(async () => {
    for (const close of closing) await close();
  });
  afterEach(async ({ task }) => {
    if (task.result?.state !== 'fail') return;
    const logs = {
      'nova-compute': await cloud.host.novaLog(),
      'unmoor-host': await cloud.host.guest.sh('journalctl --output cat --unit unmoor-host --lines 40'),
      'cinder-volume': cloud.controller.log('cinder-volume'),
    };
    for (const [name, log] of Object.entries(logs)) console.error(`--- ${name}\n${log.slice(-6000)}`);
  });
  return () => cloud;
}
