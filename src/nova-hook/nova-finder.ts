// Finds the running nova-compute from a child process, since reading procfs could block the worker's one thread.
import { fileURLToPath } from 'node:url';
import { run } from '../host/machine/linux/run.ts';
import { isRunning, type NovaProcess } from './nova-process.ts';

const MAIN = fileURLToPath(new URL('./nova-finder-main.js', import.meta.url));
const TIMEOUT_MS = 15_000;

export type RunningNova = NovaProcess & { hooked: boolean };

export class NovaFinder {
  readonly #args: string[];
  #known: RunningNova | undefined;

  constructor(program: string, hookGid: number | undefined) {
    this.#args = [MAIN, program];
    if (hookGid !== undefined) this.#args.push(String(hookGid));
  }

  /** Throws if it cannot tell. Nova chooses its driver once, so each process is examined once. */
  async current(): Promise<RunningNova | undefined> {
    if (this.#known && isRunning(this.#known)) return this.#known;
    const { exitCode, output } = await run(process.execPath, this.#args, TIMEOUT_MS);
    if (exitCode !== 0) throw new Error(`cannot tell whether nova-compute has started again: ${output.trim()}`);
    this.#known = JSON.parse(output) ?? undefined;
    return this.#known;
  }
}
