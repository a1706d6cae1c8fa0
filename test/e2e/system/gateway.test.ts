// The gateway with certificates from openssl, by the commands in docs/security.md and in the changelog, as written.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { hostQueue } from '../../../src/contract/messages.ts';
import { examineTemporal } from '../../../src/doctor/temporal.ts';
import { freePort } from '../../../src/util/ports.ts';
import { checkTemporal, withClient } from '../../../src/work/connection.ts';
import { lastPolls } from '../../../src/work/control-presence.ts';
import { ensurePackages } from '../../support/debian.ts';
import { type Deployment, deploy } from '../../support/deployment.ts';

const scriptsOf = (page: string) => [...page.matchAll(/```sh\n(.*?)```/gs)].map(([, script]) => script);
const [FUNCTIONS, FIRST_CERTIFICATES, OTHER_ROLES, REVOKE] = scriptsOf(readFileSync('docs/security.md', 'utf8'));

let cloud: Deployment;
beforeAll(async () => {
  await ensurePackages(['openssl']);
  cloud = await deploy();
});
afterAll(() => cloud.close());

/** Runs `recipe` in a directory that stands for /etc/unmoor/tls, and starts a gateway on what it leaves there. */
async function gatewayFrom(name: string, recipe: string) {
  const dir = join(cloud.dir, name);
  const run = (script: string) =>
    execa('sh', ['-ec', `mkdir -p ${dir}; cd ${dir}\n${script.replaceAll('/etc/unmoor/tls', dir)}`]);
  await run(recipe);
  const ca_file = join(dir, 'ca.pem');
  cloud.configure({
    gateway: { listen: `127.0.0.1:${await freePort()}`, ca_file, cert_file: join(dir, 'gateway.pem') },
  });
  const gateway = await cloud.serve(['gateway'], { waitFor: 'gateway is ready' });
  onTestFinished(() => gateway.kill());

  function as(holder: string, host = holder) {
    const base = cloud.settings();
    const pair = { cert_file: join(dir, `${holder}.pem`), key_file: join(dir, `${holder}.key`) };
    const temporal = { ...base.temporal, address: base.gateway.listen, server_name: 'controller-1', ca_file, ...pair };
    return { ...base, DEFAULT: { ...base.DEFAULT, host }, temporal };
  }
  return {
    run,
    as,
    seeQueue: (holder: string, host: string) =>
      withClient(as(holder), (client) => lastPolls(client, hostQueue(host), 'activity')),
    startAnything: (holder: string) =>
      withClient(as(holder), (client) => client.workflow.start('any', { workflowId: name, taskQueue: 'any' })),
  };
}

test('the certificates in the docs have their roles, and one can be revoked', async () => {
  const { run, as, seeQueue, startAnything } = await gatewayFrom('new', FUNCTIONS + FIRST_CERTIFICATES + OTHER_ROLES);
  await seeQueue('compute-1', 'compute-1');
  await expect(seeQueue('compute-1', 'compute-2')).rejects.toThrow('from host compute-1');
  await seeQueue('alice', 'compute-2');
  await expect(startAnything('alice')).rejects.toThrow('from read-only alice');
  await startAnything('controller-2');

  // A host's own key signs nothing that counts.
  await run(`${FUNCTIONS}new forged /CN=forged/OU=unmoor-full -CA compute-1.pem -CAkey compute-1.key
    cat compute-1.pem >> forged.pem`);
  await expect(checkTemporal(as('forged'))).rejects.toThrow('over TLS');

  await run(REVOKE);
  await expect.poll(() => checkTemporal(as('compute-1')).catch(String)).toContain('has been revoked');
  await checkTemporal(as('alice'));
});

test("version 0.1.0's certificates work after the changelog's step", async () => {
  const [released] = scriptsOf((await execa`git show 168e285:docs/security.md`).stdout);
  const upgrade = scriptsOf(readFileSync('CHANGELOG.md', 'utf8')).find((script) => script.includes('issue '));
  const others = 'issue compute-2; issue controller-2; issue alice';
  const { run, as, seeQueue, startAnything } = await gatewayFrom('old', released + others);
  const novaName = 'compute-2.example.org';
  const verdict = async (holder: string, host: string) =>
    (await examineTemporal(as(holder, host), true)).find(({ check }) => check === 'host certificate').state;

  expect([await verdict('compute-1', 'compute-1'), await verdict('compute-2', novaName)]).toEqual(['ok', 'fail']);
  await expect(startAnything('controller-2')).rejects.toThrow('from host controller-2');
  await expect(seeQueue('alice', 'compute-1')).rejects.toThrow('from host alice');

  await run(FUNCTIONS + upgrade);
  await seeQueue('compute-1', 'compute-1');
  await seeQueue(novaName, novaName);
  await seeQueue('alice', 'compute-1');
  await startAnything('controller-2');
});
