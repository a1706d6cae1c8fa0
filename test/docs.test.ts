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

test.for(['README.md', ...filesIn('docs', '.md')])('the links of %s lead somewhere', (file) => {
  const broken = captured(read(file), /\]\((?!https?:)([^)]+)\)/g).filter((link) => {
    const [path, anchor] = link.split('#');
    const target = path ? join(dirname(file), path) : file;
    if (!existsSync(target)) return true;
    const slug = (heading: string) =>
      heading
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-');
    return (
      anchor &&
      !captured(read(target), /^#+ (.*)/gm)
        .map(slug)
        .includes(anchor)
    );
  });
  expect(broken).toEqual([]);
});
