// Shells that stay open in the guest. Under emulation, a new SSH session costs more than most of the scripts.
import { randomUUID } from 'node:crypto';
import type { Subprocess } from 'execa';

const END = randomUUID();
const REPLY = new RegExp(`^(.*?)\\n?${END} (\\d+)\\n$`, 's');
const SERVE = `while read -r length && LC_ALL=C read -r -N $length script; do
  (eval "$script") < /dev/null; echo ${END} $?
done`;

type Result = { exitCode?: number; stdout: string; stderr: string };

/** Gives a way to run scripts, each in a subshell of its own, any number at once. */
export function shellPool(spawn: (script: string, options: { buffer: false }) => Subprocess) {
  const idle = new Set<(script: string) => Promise<Result>>();

  function open() {
    const shell = spawn(SERVE, { buffer: false });
    let [stdout, stderr] = ['', ''];
    let finish = (_: Result) => {};
    shell.stderr.on('data', (chunk) => {
      stderr += chunk;
    });
    shell.stdout.setEncoding('utf8').on('data', (chunk) => {
      stdout += chunk;
      const reply = stdout.includes(END) && REPLY.exec(stdout);
      if (!reply) return;
      idle.add(run);
      finish({ exitCode: Number(reply[2]), stdout: reply[1], stderr });
    });
    void shell.then(() => {
      idle.delete(run);
      finish({ stdout, stderr });
    });
    function run(script: string) {
      idle.delete(run);
      [stdout, stderr] = ['', ''];
      shell.stdin.write(`${Buffer.byteLength(script)}\n${script}`);
      return new Promise<Result>((resolve) => {
        finish = resolve;
      });
    }
    return run;
  }

  return (script: string) => ([...idle].at(-1) ?? open())(script);
}
