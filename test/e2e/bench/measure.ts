import { readFileSync } from 'node:fs';
import { loadavg } from 'node:os';
import { afterAll } from 'vitest';
import { table } from '../../../src/cli/output.ts';

export const median = (values: number[]) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

const figure = (value: number) => `${Number(value.toPrecision(3))}`;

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

/** The most memory that the process has had resident. */
export const peakMegabytes = (pid: number) =>
  Math.round(Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) / 1024);

/** Gives a way to add rows to a table, which is printed when the file's cases have run, with the load before them. */
export function results(...head: string[]) {
  const rows: string[][] = [];
  const [load] = loadavg();
  afterAll(() => {
    if (rows.length > 0) process.stdout.write(`\n${table(head, rows)}\nLoad average at the start: ${load}\n\n`);
  });
  return (...row: (string | number)[]) =>
    rows.push(row.map((cell) => (typeof cell === 'number' ? figure(cell) : cell)));
}

/** How many runs each median is of. */
export const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 5);
/** For a run that takes minutes. */
export const FEW_ROUNDS = Math.min(ROUNDS, 3);

/**
 * Runs each side once a round, and gives each side's figures. The order turns round every time, so that neither a
 * machine that drifts nor going first favours a side.
 */
export async function alternating<Side extends string>(
  sides: Record<Side, (round: number) => Promise<number>>,
  rounds = ROUNDS,
) {
  const names = Object.keys(sides) as Side[];
  const samples = Object.fromEntries(names.map((name) => [name, []])) as Record<Side, number[]>;
  for (let round = 0; round < rounds; round++) {
    for (const name of round % 2 === 0 ? names : names.toReversed()) samples[name].push(await sides[name](round));
  }
  return samples;
}

/** The median, then the least and the greatest: `1.49 (1.41 to 1.73)`. */
export function withSpread(samples: number[]) {
  return `${figure(median(samples))} (${figure(Math.min(...samples))} to ${figure(Math.max(...samples))})`;
}

/** The ratio of the medians, then the least and the greatest ratio within one round. */
export function ratioWithSpread(over: number[], under: number[]) {
  const ratios = over.map((value, round) => value / under[round]);
  return `${figure(median(over) / median(under))} (${figure(Math.min(...ratios))} to ${figure(Math.max(...ratios))})`;
}
