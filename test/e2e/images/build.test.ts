// Builds what the lab and OpenStack suites would otherwise build on first use, so that CI can do it in the background.
import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { installTools, runtimeImage, systemImage } from '../lab/image.ts';
import { openstackPython } from '../openstack/services/python.ts';

test("the guest's disks are built", async () => {
  await installTools();
  expect(readdirSync(await systemImage())).toEqual(expect.arrayContaining(['root.img', 'kernel', 'initrd', 'key']));
  expect(readdirSync(await runtimeImage())).toEqual(['runtime.img']);
});

test("the Debian 13 root has 2025.1's Cinder", async () => {
  const python = await openstackPython();
  const { stdout } = await python(['-c', 'import cinder.version as v; print(v.version_string())']);
  expect(stdout).toMatch(/^26\./);
});
