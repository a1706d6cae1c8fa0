import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { BLOCKER_CODES } from '../src/contract/blocker-codes.ts';

const read = (file: string) => readFileSync(file, 'utf8');
const filesIn = (dir: string, suffix: string) =>
  readdirSync(dir, { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith(suffix))
    .map((name) => join(dir, name));
const captured = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map(([, name]) => name);
const firstColumn = (markdown: string) => captured(markdown, /^\| `([\w-]+)` \|/gm).sort();

const PAGES = ['README.md', 'CONTRIBUTING.md', 'CHANGELOG.md', ...filesIn('docs', '.md')];

function anchorOf(heading: string): string {
  return heading
    .toLowerCase()
    .replace(/[^\w -]/g, '')
    .replaceAll(' ', '-');
}

function hasTarget(page: string, link: string): boolean {
  const [path, anchor] = link.split('#');
  const target = path ? join(dirname(page), path) : page;
  if (!existsSync(target)) return false;
  if (!anchor) return true;
  const headings = captured(read(target), /^#+ (.*)/gm);
  return headings.map(anchorOf).includes(anchor);
}

test('the runbook has one entry for each blocker in the source, and no other', () => {
  expect(firstColumn(read('docs/runbook.md'))).toEqual(BLOCKER_CODES.toSorted());
});

test.for(filesIn('src/config/sections', '.ts'))('the configuration page has the options of %s', async (file) => {
  const [schema] = Object.values(await import(resolve(file))).filter((value) => Object(value).shape);
  const name = file.replace(/.*\/|\.ts$/g, '').replace('-', '_');
  const section = read('docs/configuration.md')
    .split(/^## /m)
    .find((text) => text.startsWith(`${name}\n`));
  expect(firstColumn(section)).toEqual(Object.keys(schema.shape).sort());
});

test.for(PAGES)('every link in %s has a target', (file) => {
  const links = captured(read(file), /\]\((?!https?:)([^)]+)\)/g);
  expect(links.filter((link) => !hasTarget(file, link))).toEqual([]);
});

test('the README links to every page', () => {
  const readme = read('README.md');
  expect(filesIn('docs', '.md').filter((page) => !readme.includes(`](${page})`))).toEqual([]);
});

test('every page that the source names exists', () => {
  const sources = ['src', 'workflows', 'activities'].flatMap((dir) => filesIn(dir, '.ts'));
  const named = sources.flatMap((file) => captured(read(file), /\b(docs\/[\w-]+\.md)/g));
  expect(named.filter((page) => !existsSync(page))).toEqual([]);
});

test.for(PAGES)('%s uses no other word for blocked', (file) => {
  expect(captured(read(file), /\b(park(?:s|ed|ing)?|held up)\b/gi)).toEqual([]);
});
