// An operator's night, in Chromium. Set UNMOOR_SCREENSHOT=docs/web-ui.png to take the README's picture again.
import { join } from 'node:path';
import { execa } from 'execa';
import { type Browser, chromium, type Page } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { clockTime } from '../../../src/contract/report.ts';
import { freePort } from '../../../src/util/ports.ts';
import { ensurePackages } from '../../support/debian.ts';
import { type Rig, startRig } from '../../support/operator-rig.ts';
import { connectionInfo } from '../../support/world.ts';

let rig: Rig;
let browser: Browser;
beforeAll(async () => {
  await ensurePackages(['chromium']);
  rig = await startRig();
  browser = await chromium.launch({
    executablePath: (await execa`which chromium`).stdout,
    // No name resolves, so the page can reach nothing but its own server.
    args: ['--disable-background-networking', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
  });
});
afterAll(async () => {
  await browser.close();
  await rig.close();
});

/** Searches, and follows the one hit. */
async function open(query: string, workflowId: string) {
  const page = await browser.newPage({ viewport: { width: 1400, height: 800 } });
  page.setDefaultTimeout(60_000);
  await page.goto(
    `http://127.0.0.1:${rig.cloud.uiPort}/namespaces/default/workflows?query=${encodeURIComponent(query)}`,
  );
  const hits = page.getByRole('link', { name: /^(detach|delete|rollback):/ });
  await expect.poll(async () => (await hits.allInnerTexts()).map((text) => text.trim())).toEqual([workflowId]);
  await hits.click();
  return page;
}

/** The same, and opens its details once the timeline has this row. */
async function openBySearch(query: string, workflowId: string, row = 'Blocker:') {
  const page = await open(query, workflowId);
  await page.getByText(row).first().waitFor();
  await page.getByRole('tab', { name: 'User Metadata' }).click();
  const details = page.frameLocator('iframe[src*="blocked"]').locator('body');
  await details.getByText('Next:').first().waitFor();
  return { page, details };
}

async function sendSignal(page: Page, name: string, input?: object) {
  await page.getByRole('button', { name: 'More Actions' }).click();
  await page.getByRole('menuitem', { name: 'Send a Signal' }).click();
  const dialog = page.getByRole('dialog');
  await dialog.getByRole('button', { name: 'Select a signal' }).click();
  await page.getByRole('option', { name }).click();
  if (input) {
    // The editor lays its text out as it loses the focus, which moves the button.
    await dialog.locator('.cm-content').fill(JSON.stringify(input, null, 2));
    await dialog.locator('.cm-content').blur();
  }
  const sent = page.waitForResponse((response) => response.url().includes(`/signal/${name}`));
  await dialog.getByRole('button', { name: 'Submit' }).click();
  await sent;
}

/** The details as they are now, which the page reads only when it loads. */
async function freshDetails(page: Page, state = 'blocked') {
  await page.reload();
  return page.frameLocator(`iframe[src*="${state}"]`).locator('body').innerText();
}

const CONSENT = { reason: 'the guest is gone', by: 'alice' };

test('find a blocked detach, read why, send retry, and see it finish', async () => {
  const [detach] = await Promise.all([rig.blockedDetach(), rig.blockedDetach(), rig.waitingDelete()]);
  const query = `UnmoorState = "blocked" AND UnmoorInstance = "${detach.instance}"`;
  const { page, details } = await openBySearch(query, detach.workflowId);
  expect(await details.innerText()).toContain(`is open in qemu-system-x86 (pid ${detach.pid})`);
  expect(await details.innerText()).toContain(`unmoor force ${detach.wwid}`);
  if (process.env.UNMOOR_SCREENSHOT) await page.screenshot({ path: process.env.UNMOOR_SCREENSHOT });

  const flushes = async () => (await rig.cloud.completedSteps(detach.workflowId)).filter((step) => step === 'flush');
  const before = (await flushes()).length;
  const [, since, tried] = /Blocked since (.*) UTC.*Last tried (.*) UTC/s.exec(await details.innerText()) ?? [];
  await expect.poll(() => clockTime(Date.now()) > tried).toBe(true);
  await sendSignal(page, 'retry');
  await expect.poll(async () => (await flushes()).length).toBeGreaterThan(before);
  expect(await detach.signals()).toMatchObject([{ signalName: 'retry' }]);
  expect(detach.paths()).toBe(2);
  const later = expect.not.stringContaining(`Last tried ${tried}`);
  await expect.poll(() => freshDetails(page)).toEqual(later);
  expect(await freshDetails(page)).toContain(`Blocked since ${since}`);

  await detach.release();
  await page.getByTestId('workflow-status').filter({ hasText: 'Completed' }).first().waitFor();
  expect(detach.paths()).toBe(0);
});

test('the first screen has the cause of a blocked detach, and what a cancelled one has left', async () => {
  const detach = await rig.blockedDetach();
  const page = await open(`UnmoorInstance = "${detach.instance}"`, detach.workflowId);
  await page.getByText(`is open in qemu-system-x86 (pid ${detach.pid})`).first().waitFor();
  expect(await page.getByText('Try to write back, and to remove the map').count()).toBeGreaterThan(0);
  await detach.handle.cancel();
  await detach.listedAs('Canceled');
  await page.reload();
  await page.getByText('what it had not yet removed stays on the host').first().waitFor();
  expect(detach.paths()).toBe(2);
});

test("a forced detach's result says who and why", async () => {
  const detach = await rig.blockedDetach();
  await detach.handle.signal('force', CONSENT);
  await detach.listedAs('Completed');
  const page = await open(`UnmoorInstance = "${detach.instance}"`, detach.workflowId);
  for (const words of Object.values(CONSENT)) await page.locator('.cm-content').getByText(words).first().waitFor();
});

test('a waiting delete shows its percentage and its expected end', async () => {
  const waiting = await rig.waitingDelete(undefined, 100_000);
  const page = await open(`UnmoorVolume = "${waiting.volumeId}"`, waiting.workflowId);
  await page.getByRole('tab', { name: 'User Metadata' }).click();
  await page.waitForURL(/user-metadata/);
  await expect.poll(() => freshDetails(page, 'waiting')).toMatch(/is at \d+%, and should end at [\d-]+ [\d:]+ UTC/);
});

test("an opener's name stays text", async () => {
  const markup = '<img src=x onerror=alert(1)> [a](/b) **c**';
  const detach = await rig.blockedDetach({ command: `\`\n\n${markup}` });
  const { details } = await openBySearch(`UnmoorVolume = "${detach.wwid}"`, detach.workflowId);
  expect(await details.innerText()).toContain(markup);
  expect(await details.locator('img, a').count()).toBe(0);
});

test('a force that is unclear about its volume gets a notice, and a clear one takes only that volume', async () => {
  const detach = await rig.blockedDetach({ count: 2 });
  const [named, other] = detach.volumes;
  const { page } = await openBySearch(`UnmoorInstance = "${detach.instance}"`, detach.workflowId);
  for (const [input, notice] of [
    [{ volumeId: named.volumeId }, 'unknown key "volumeId"'],
    [{ volume: 'vdb' }, 'has no volume "vdb"'],
    [{ volume: named.volumeId.toUpperCase() }, `Write it as ${named.volumeId}`],
  ] as const) {
    await sendSignal(page, 'force', { ...CONSENT, ...input });
    await expect.poll(() => freshDetails(page)).toContain(notice);
  }
  expect([named.paths(), other.paths()]).toEqual([2, 2]);

  await sendSignal(page, 'force', { ...CONSENT, volume: named.volumeId });
  await expect.poll(() => freshDetails(page)).toContain('forced by alice: the guest is gone');
  expect([named.paths(), other.paths()]).toEqual([0, 2]);
});

test('a force that is sent to a rollback gets a notice', async () => {
  const { state } = rig.openstack;
  const volume = rig.volume();
  rig.kernel.open(volume.map);
  const instance = state.addServer('failed-delete', { host: 'compute-1' });
  const connected = { host: 'compute-1', connectionInfo: connectionInfo(volume.addresses) };
  state.attach({ instance, volumeId: volume.volumeId, ...connected });
  await rig.cloud.cli(['rollback', instance]);
  const workflowId = `rollback:${instance}`;
  const { page } = await openBySearch(`WorkflowId = "${workflowId}"`, workflowId, 'Follow the detach or delete');
  expect(await freshDetails(page)).toContain('Steps done: none. To come: unmap, clear leftovers.');
  await sendSignal(page, 'force', CONSENT);
  await expect.poll(() => freshDetails(page)).toContain('a rollback takes none');
  expect(volume.paths()).toBe(2);
});

test('a pending force is shown, and does not return after a cancellation and a reset with the defaults', async () => {
  const detach = await rig.blockedDetach({ on: 'compute-2' });
  const { page } = await openBySearch('UnmoorHost = "compute-2"', detach.workflowId, 'Wait for the host worker');
  await sendSignal(page, 'force', CONSENT);
  await expect.poll(() => freshDetails(page)).toContain('a force is pending, from alice: the guest is gone');

  await page.getByRole('button', { name: 'Request Cancellation' }).click();
  await page.getByRole('dialog').getByRole('button', { name: 'Confirm' }).click();
  await detach.listedAs('Canceled');
  await page.reload();
  await page.getByRole('button', { name: 'Reset' }).click();
  const dialog = page.getByRole('dialog');
  await dialog.locator('input').first().click({ force: true });
  await page.getByRole('option').first().click();
  await dialog.getByRole('button', { name: 'Confirm' }).click();
  await detach.listedAs('Running');

  rig.cloud.configure({ monitoring: { listen: `127.0.0.1:${await freePort()}` } });
  const env = { UNMOOR_STATE_DIR: join(rig.cloud.dir, 'compute-2') };
  await rig.cloud.serve(['host', '--host', 'compute-2'], { env });
  await expect.poll(detach.items).toMatchObject([{ state: 'blocked', blocker: { code: 'in-use' } }]);
  expect(await detach.signals()).toMatchObject([{ signalName: 'force' }]);
  expect(detach.paths()).toBe(2);
  const reopened = await openBySearch('UnmoorHost = "compute-2" AND ExecutionStatus = "Running"', detach.workflowId);
  expect(await reopened.details.innerText()).toContain('before the reset');
});
