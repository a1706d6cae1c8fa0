// Makes a host worker ask the test before and after each activity, so that a scenario can stop it at an exact point.
// A worker that is a process of its own loads this with --import.
import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import { Worker } from '@temporalio/worker';

export function obeyGates(port) {
  const socket = connect({ port, host: '127.0.0.1', noDelay: true }).unref();
  const waiting = new Map();
  createInterface(socket).on('line', (id) => waiting.get(Number(id))());
  const pass = (point, args) =>
    new Promise((resolve) => {
      waiting.set(waiting.size, resolve);
      socket.write(`${JSON.stringify({ id: waiting.size - 1, point, input: JSON.stringify(args) })}\n`);
    });

  const gated = ({ info: { activityType } }) => ({
    inbound: {
      async execute(input, next) {
        await pass(`before ${activityType}`, input.args);
        const result = await next(input);
        await pass(`after ${activityType}`, input.args);
        return result;
      },
    },
  });
  const create = Worker.create.bind(Worker);
  Worker.create = ({ interceptors, ...options }) =>
    create({ ...options, interceptors: { ...interceptors, activity: [gated, ...(interceptors?.activity ?? [])] } });
}

if (process.env.GATE_PORT) obeyGates(Number(process.env.GATE_PORT));
