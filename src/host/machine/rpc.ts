import { createInterface } from 'node:readline';
import type { Duplex } from 'node:stream';
import { type BirpcReturn, createBirpc } from 'birpc';

/** Calls in both directions over a stream, a line of JSON each, with no time limit. */
export function connectRpc<Remote extends object>(stream: Duplex, local: object = {}): BirpcReturn<Remote, object> {
  const rpc = createBirpc<Remote, object>(local, {
    post(line: string) {
      // A volume's paths are served together, and their lines then wake the other side once.
      if (!stream.writableCorked) {
        stream.cork();
        process.nextTick(() => stream.uncork());
      }
      stream.write(`${line}\n`);
    },
    on: (receive) =>
      createInterface(stream)
        .on('line', receive)
        .on('error', () => stream.destroy()),
    serialize: (message) => JSON.stringify(message.e ? { ...message, e: { message: message.e.message } } : message),
    deserialize(line: string) {
      const message = JSON.parse(line);
      return message.e ? { ...message, e: new Error(message.e.message) } : message;
    },
    timeout: -1,
  });
  stream.on('error', () => stream.destroy());
  stream.once('end', () => stream.destroy());
  stream.once('close', () => rpc.$close(new Error('the device agent has gone')));
  return rpc;
}
