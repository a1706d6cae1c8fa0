// Builds what the lab and OpenStack suites would otherwise build on first use, so that CI can do it in the background.
import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { installTools, systemImage } from '../lab/image.ts';
import { openstackPython } from '../openstack/services/python.ts';

test("the guest's disk is built", async () => {
  await installTools();
  expect(readdirSync(await systemImage())).toEqual(expect.arrayContaining(['root.img', 'kernel', 'initrd', 'key']));
});

test("the Debian 13 root has 2025.1's Cinder", async () => {
  const python = await openstackPython();
  const { stdout } = await python(['-c', 'import cinder.version as v; print(v.version_string())']);
  expect(stdout).toMatch(/^26\./);
});
