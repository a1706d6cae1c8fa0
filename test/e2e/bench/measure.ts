import { readFileSync } from 'node:fs';
import { afterAll } from 'vitest';
import { table } from '../../../src/cli/output.ts';

export const median = (values: number[]) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

export async function secondsOf(work: () => Promise<unknown>) {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

/** User and system time so far, from the text of /proc/PID/stat. */
export function cpuSecondsIn(stat: string) {
  const fields = stat.replace(/^.*\) /, '').split(' ');
  return (Number(fields[11]) + Number(fields[12])) / 100;
}

export const cpuSeconds = (pid: number) => cpuSecondsIn(readFileSync(`/proc/${pid}/stat`, 'utf8'));

/** Gives a way to add rows to a table, which is printed when the file's cases have run. */
export function results(...head: string[]) {
  const rows: string[][] = [];
  afterAll(() => void process.stdout.write(`\n${table(head, rows)}\n\n`));
  return (...row: (string | number)[]) =>
    rows.push(row.map((cell) => (typeof cell === 'number' ? cell.toPrecision(3) : cell)));
}
