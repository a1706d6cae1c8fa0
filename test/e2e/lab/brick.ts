// Debian's os-brick, warm in the guest.
import { EventEmitter, once } from 'node:events';
import { createInterface } from 'node:readline';
import type { Guest } from './guest.ts';

export type Brick = Awaited<ReturnType<typeof startBrick>>;

/** `info` is a nested connection_info. Calls run side by side, as Nova's do, and are timed in the guest. */
export async function startBrick(guest: Guest) {
  const child = guest.spawn('exec /usr/bin/python3 /opt/lab/brick.py');
  const lines = createInterface(child.stdout);
  const ended = child.then(({ stderr }) => Promise.reject(new Error(`os-brick ended:\n${stderr}`)));
  await Promise.race([once(lines, 'line'), ended]);
  const replies = new EventEmitter();
  lines.on('line', (line) => replies.emit(JSON.parse(line).id, JSON.parse(line)));

  let calls = 0;
  async function send(call: string, info: object, { multipath = true, force = false } = {}) {
    const id = `call-${++calls}`;
    child.stdin.write(`${JSON.stringify({ id, call, info, multipath, force })}\n`);
    const [{ error, device, seconds }] = await Promise.race([once(replies, id), ended]);
    if (error) throw new Error(`os-brick's ${call} failed: ${error}`);
    return { device, seconds } as { device: { path: string; scsi_wwn: string }; seconds: number };
  }

  return {
    connect: (info: object, options?: { multipath?: boolean }) => send('connect', info, options),
    disconnect: (info: object, options?: { multipath?: boolean; force?: boolean }) => send('disconnect', info, options),
    async close() {
      child.stdin.end();
      await child;
    },
  };
}
