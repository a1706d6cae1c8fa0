// What commands print: results on standard output, progress on standard error.
import Table from 'cli-table3';
import { printable } from '../util/terminal.ts';

export const EXIT = { done: 0, failed: 1, usage: 2, waiting: 3, refused: 4 } as const;
export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

/** Of mixed results, the first of failed, refused and waiting. */
export function worstExit(codes: ExitCode[]): ExitCode {
  return [EXIT.failed, EXIT.refused, EXIT.waiting].find((code) => codes.includes(code)) ?? EXIT.done;
}

/** One JSON document under `--json`, otherwise the text. */
export function print(options: { json?: boolean }, document: object, text: string): void {
  const body = options.json ? JSON.stringify(document, null, 2) : printable(text);
  if (body) process.stdout.write(`${body}\n`);
}

const BORDERS =
  'top top-mid top-left top-right bottom bottom-mid bottom-left bottom-right left left-mid mid mid-mid right right-mid';

export function table(head: string[], rows: string[][]): string {
  const chars = { ...Object.fromEntries(BORDERS.split(' ').map((name) => [name, ''])), middle: '  ' };
  const grid = new Table({ head, chars, style: { head: [], border: [], 'padding-left': 0, 'padding-right': 0 } });
  grid.push(...rows.map((row) => row.map(printable)));
  return grid.toString().replace(/ +$/gm, '');
}
