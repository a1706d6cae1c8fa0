// The test's end of gate-client.js.
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { createInterface } from 'node:readline';
import { eventually } from './volumes.ts';

export const STEPS = ['inspect', 'flush', 'verify', 'removePaths', 'logout'] as const;

/** `after` is once the step has had its effect, and before its caller hears of it. */
export type Point = `${'before' | 'after'} ${(typeof STEPS)[number]}`;
export type Gates = Awaited<ReturnType<typeof serveGates>>;

export async function serveGates() {
  const closed = new Set<{ volumeId: string; point: Point; held: (() => void)[] }>();
  const server = createServer({ noDelay: true }, (socket) => {
    createInterface(socket.unref())
      .on('error', () => socket.destroy())
      .on('line', (line) => {
        const { id, point, input } = JSON.parse(line);
        const pass = () => socket.writable && socket.write(`${id}\n`);
        const gate = [...closed].find((each) => each.point === point && input.includes(each.volumeId));
        if (gate) gate.held.push(pass);
        else pass();
      });
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');

  return {
    port: (server.address() as AddressInfo).port,
    /** Holds every attempt at this volume that gets to `point`. */
    shut({ id: volumeId }: { id: string }, point: Point) {
      const gate = { volumeId, point, held: [] as (() => void)[] };
      closed.add(gate);
      return {
        reached: (attempts = 1) =>
          eventually(() => {
            if (gate.held.length < attempts) throw new Error(`${gate.held.length} attempts are ${point}`);
          }),
        async release() {
          closed.delete(gate);
          for (const pass of gate.held.splice(0)) pass();
        },
      };
    },
  };
}
