// Makes a host worker ask the test before and after each step, so that a scenario can stop it at an exact point.
// A worker that is a process of its own loads this with --import. It imports nothing of the product's.
import { subscribe } from 'node:diagnostics_channel';
import { connect } from 'node:net';
import { createInterface } from 'node:readline';

export function obeyGates(port) {
  const socket = connect({ port, host: '127.0.0.1', noDelay: true }).unref();
  const waiting = new Map();
  createInterface(socket).on('line', (id) => waiting.get(Number(id))());
  subscribe('unmoor:step', ({ point, job, waitFor }) => {
    const id = waiting.size;
    waitFor(new Promise((resolve) => waiting.set(id, resolve)));
    socket.write(`${JSON.stringify({ id, point, input: JSON.stringify(job) })}\n`);
  });
}

if (process.env.GATE_PORT) obeyGates(Number(process.env.GATE_PORT));
