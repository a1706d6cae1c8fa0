// What commands print: results on standard output, progress on standard error.
import { printable } from '../util/terminal.ts';

export const EXIT = { done: 0, failed: 1, usage: 2, waiting: 3, refused: 4, writesLost: 5 } as const;
export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

/** Of mixed results, the first of lost writes, failed, refused and waiting. */
export function worstExit(codes: ExitCode[]): ExitCode {
  return [EXIT.writesLost, EXIT.failed, EXIT.refused, EXIT.waiting].find((code) => codes.includes(code)) ?? EXIT.done;
}

/** One JSON document under `--json`, otherwise the text. */
export function print(options: { json?: boolean }, document: object, text: string): void {
  const body = options.json ? JSON.stringify(document, null, 2) : printable(text);
  if (body) process.stdout.write(`${body}\n`);
}

/** Aligned columns, without borders. A cell may have several lines. */
export function table(head: string[], rows: string[][]): string {
  const lines = [head, ...rows].flatMap(linesOf);
  const widths = head.map((_, column) => lines.reduce((most, line) => Math.max(most, line[column]?.length ?? 0), 0));
  const padded = (line: string[]): string[] => line.map((cell, column) => cell.padEnd(widths[column] ?? 0));
  return lines.map((line) => padded(line).join('  ').trimEnd()).join('\n');
}

function linesOf(row: string[]): string[][] {
  const cells = row.map((cell) => printable(cell).split('\n'));
  const height = Math.max(...cells.map(({ length }) => length));
  return Array.from({ length: height }, (_, line) => cells.map((cell) => cell[line] ?? ''));
}
