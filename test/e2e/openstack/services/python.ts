// Runs the Python of the release under test: 2025.1 is in a Debian 13 root, and Zed is this machine's (Debian 12).
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import pLimit from 'p-limit';
import { controllerRoot, inRoot } from '../../../support/controller-root.ts';
import { ensurePackages } from '../../../support/debian.ts';
import { RELEASE } from '../../../support/release.ts';

const here = (name: string) => fileURLToPath(new URL(name, import.meta.url));
const PYTHON = ['/usr/bin/python3', '-W', 'ignore'];

async function findPython() {
  if (RELEASE !== 'Zed') return [...inRoot(await controllerRoot()), ...PYTHON];
  await ensurePackages(['python3-cinder', 'python3-keystone', 'python3-nova', 'python3-openstackclient']);
  return PYTHON;
}

let command: Promise<string[]> | undefined;

/** The words that start this Python. It sees the project and `tmpdir()`. */
export function openstackCommand() {
  command ??= findPython();
  return command;
}

/** Gives a function that starts it. */
export async function openstackPython() {
  const [program, ...start] = await openstackCommand();
  return (args: string[], { env = {}, input = undefined as string | undefined, reject = true } = {}) =>
    execa(program, [...start, ...args], {
      // An inherited proxy or CA bundle would override the services' own settings.
      extendEnv: false,
      env: {
        PATH: process.env.PATH,
        PYTHONPATH: `${here('.')}:${here('../../../../hooks')}`,
        PYTHONDONTWRITEBYTECODE: '1',
        ...env,
      },
      input,
      reject,
    });
}

/** Starts a script that ends in `seeding.serve`. `call` runs one of the functions that it serves. */
export async function startScript(script: string, conf: string) {
  const python = await openstackPython();
  const child = python([here(script), '--config-file', conf], { reject: false });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  async function reply() {
    const { value, done } = await lines.next();
    if (done) throw new Error(`${script} ended:\n${(await child).stderr}`);
    if (!value.startsWith('SEED ')) return reply();
    const { result, error } = JSON.parse(value.slice(5));
    if (error) throw new Error(error);
    return result;
  }
  await reply();
  const oneAtATime = pLimit(1);
  return {
    call: (name: string, args: object = {}) =>
      oneAtATime(() => {
        child.stdin.write(`${JSON.stringify([name, args])}\n`);
        return reply();
      }),
    async kill() {
      child.kill('SIGKILL');
      await child;
    },
  };
}
