import { spawn } from 'node:child_process';
import type { Duplex } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { agentMachine } from '../agent-client.ts';
import type { Machine } from '../machine.ts';
import { linuxFiles } from './files.ts';

const AGENT = fileURLToPath(new URL('./agent-main.js', import.meta.url));

/** This machine's own kernel. */
export function linuxMachine(): Machine {
  return agentMachine(startAgent, async () => linuxFiles);
}

function startAgent(): Duplex {
  const agent = spawn(process.execPath, [AGENT], {
    // It inherits no pipe, which it would keep open for as long as a call is stuck.
    stdio: ['ignore', 'ignore', 'pipe', 'pipe'],
    env: { PATH: `${process.env.PATH}:/usr/sbin:/sbin`, LC_ALL: 'C', UV_THREADPOOL_SIZE: '128' },
  });
  const stream = agent.stdio[3] as Duplex;
  agent.stderr?.on('data', (text) => process.stderr.write(text));
  agent.on('error', (error) => stream.destroy(error)).unref();
  return stream;
}
