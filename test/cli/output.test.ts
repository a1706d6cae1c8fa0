import { expect, test } from 'vitest';
import { table } from '../../src/cli/output.ts';

test('a table aligns its columns, over cells of several lines, and shows escapes as text', () => {
  const rows = [
    ['a-long-name', 'first\nsecond'],
    ['\u001b[2J', ''],
  ];
  expect(table(['NAME', 'DETAIL'], rows).split('\n')).toEqual([
    'NAME         DETAIL',
    'a-long-name  first',
    '             second',
    '\uFFFD[2J',
  ]);
});
