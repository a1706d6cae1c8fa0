import { createInterface } from 'node:readline/promises';
import { RefusedError } from '../util/errors.ts';

/** Asks a person at a terminal, and throws unless they agree. A script is not asked. */
export async function confirmOnTerminal(question: string): Promise<void> {
  if (!process.stdin.isTTY || !process.stderr.isTTY) return;
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  // Ctrl-C and Ctrl-D close it without an answer.
  const closed = new Promise<string>((resolve) => terminal.once('close', () => resolve('')));
  const answer = await Promise.race([terminal.question(`${question} [y/N] `).catch(() => ''), closed]);
  terminal.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw new RefusedError('nothing was changed');
}
