// Which nova-compute is running, found out without a read that could stop the worker's one thread.
import { fileURLToPath } from 'node:url';
import { run } from '../host/machine/linux/run.ts';
import { isRunning, type NovaProcess } from './nova-process.ts';

const MAIN = fileURLToPath(new URL('./nova-watch-main.js', import.meta.url));
const LOOK_MS = 15_000;

export type RunningNova = NovaProcess & { hooked: boolean };

export class NovaWatch {
  readonly #args: string[];
  #known: RunningNova | undefined;

  constructor(program: string, hookGid: number | undefined) {
    this.#args = [MAIN, program, ...(hookGid === undefined ? [] : [String(hookGid)])];
  }

  /** Throws if it cannot tell. Nova chooses its driver once, so each process is examined once. */
  async current(): Promise<RunningNova | undefined> {
    if (this.#known && isRunning(this.#known)) return this.#known;
    const { exitCode, output } = await run(process.execPath, this.#args, LOOK_MS);
    if (exitCode !== 0) throw new Error(`cannot tell whether nova-compute has started again: ${output.trim()}`);
    this.#known = JSON.parse(output) ?? undefined;
    return this.#known;
  }
}
