import { execFile } from 'node:child_process';
import type { CommandResult } from '../machine.ts';

/** Never rejects. After `limitMs` the program is killed and not waited for, since it may be stuck in the kernel. */
export function run(program: string, args: string[], limitMs?: number): Promise<CommandResult & { late?: true }> {
  return new Promise((resolve) => {
    const child = execFile(program, args, { maxBuffer: 32 << 20 }, (error, stdout, stderr) => {
      clearTimeout(timer);
      const exitCode = error ? error.code : 0;
      if (typeof exitCode === 'number') resolve({ exitCode, output: exitCode === 0 ? stdout : stdout + stderr });
      else resolve({ output: `cannot run ${program}: ${exitCode ?? error?.signal}` });
    });
    const giveUp = (): void => {
      child.kill('SIGKILL');
      child.stdout?.destroy();
      child.stderr?.destroy();
      child.unref();
      resolve({ output: 'timeout\n', late: true });
    };
    const timer = limitMs ? setTimeout(giveUp, limitMs) : undefined;
  });
}
