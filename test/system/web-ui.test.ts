// An operator's night, in Chromium. Set UNMOOR_SCREENSHOT=docs/web-ui.png to take the README's picture again.
import { execa } from 'execa';
import { type Browser, chromium } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { type Rig, startRig } from '../ops/rig.ts';
import { ensurePackages } from '../support/debian.ts';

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

/** Searches, follows the one hit, and opens its details. */
async function openBySearch(query: string, workflowId: string) {
  const page = await browser.newPage({ viewport: { width: 1400, height: 800 } });
  page.setDefaultTimeout(60_000);
  await page.goto(
    `http://127.0.0.1:${rig.cloud.uiPort}/namespaces/default/workflows?query=${encodeURIComponent(query)}`,
  );
  const hits = page.getByRole('link', { name: /^(detach|delete):/ });
  await expect.poll(async () => (await hits.allInnerTexts()).map((text) => text.trim())).toEqual([workflowId]);
  await hits.click();
  await page.getByText('Watch the blocker').first().waitFor();
  await page.getByRole('tab', { name: 'User Metadata' }).click();
  const details = page.frameLocator('iframe[src*="blocked"]').locator('body');
  await details.getByText('Next:').waitFor();
  return { page, details };
}

test('find a blocked detach, read why, send retry, and see it finish', async () => {
  const [detach] = await Promise.all([rig.blockedDetach(), rig.blockedDetach(), rig.waitingDelete()]);
  const query = `UnmoorState = "blocked" AND UnmoorInstance = "${detach.instance}"`;
  const { page, details } = await openBySearch(query, detach.workflowId);
  expect(await details.innerText()).toContain(`is open in qemu-system-x86 (pid ${detach.pid})`);
  expect(await details.innerText()).toContain(`unmoor force ${detach.wwid}`);
  if (process.env.UNMOOR_SCREENSHOT) await page.screenshot({ path: process.env.UNMOOR_SCREENSHOT });

  const flushes = async () => (await rig.cloud.completedSteps(detach.workflowId)).filter((step) => step === 'flush');
  const before = (await flushes()).length;
  await page.getByRole('button', { name: 'More Actions' }).click();
  await page.getByRole('menuitem', { name: 'Send a Signal' }).click();
  const dialog = page.getByRole('dialog');
  await dialog.getByRole('button', { name: 'Select a signal' }).click();
  await page.getByRole('option', { name: 'retry' }).click();
  await dialog.getByRole('button', { name: 'Submit' }).click();
  await expect.poll(async () => (await flushes()).length).toBeGreaterThan(before);
  expect(await detach.signals()).toMatchObject([{ signalName: 'retry' }]);
  expect(detach.paths()).toBe(2);

  await detach.release();
  await page.getByTestId('workflow-status').filter({ hasText: 'Completed' }).first().waitFor();
  expect(detach.paths()).toBe(0);
});

test("an opener's name stays text", async () => {
  const markup = '<img src=x onerror=alert(1)> [a](/b) **c**';
  const detach = await rig.blockedDetach({ command: `\`\n\n${markup}` });
  const { details } = await openBySearch(`UnmoorVolume = "${detach.wwid}"`, detach.workflowId);
  expect(await details.innerText()).toContain(markup);
  expect(await details.locator('img, a').count()).toBe(0);
});
