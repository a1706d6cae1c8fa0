import { execFile } from 'node:child_process';
import type { CommandResult } from '../machine.ts';

/** Resolves when the program has exited, and never rejects. */
export function run(program: string, args: string[], timeout = 0): Promise<CommandResult> {
  return new Promise((resolve) => {
    execFile(program, args, { timeout, maxBuffer: 32 << 20 }, (error, stdout, stderr) => {
      const exitCode = error ? error.code : 0;
      if (typeof exitCode === 'number') resolve({ exitCode, output: exitCode === 0 ? stdout : stdout + stderr });
      else resolve({ output: error?.killed ? 'timeout\n' : `cannot run ${program}: ${exitCode}` });
    });
  });
}
