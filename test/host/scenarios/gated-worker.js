// Makes a host worker ask the test before and after each activity, so that a scenario can stop it at an exact point.
import { connect } from 'node:net';
import { createInterface } from 'node:readline';

/** `Worker` is Temporal's class, from whichever copy of the SDK the product uses. */
export function gateWorkers(Worker, port) {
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
