import { closeSync } from 'node:fs';
import { Socket } from 'node:net';
import { libc } from '../libc.ts';

// Node 20 pads an abstract name and so can't reach this one; the socket is connected through libc instead.
const NAMES = ['\0/org/kernel/linux/storage/multipathd', '/run/multipathd.socket'];
const AF_UNIX = 1;
const STREAM_NONBLOCK_CLOEXEC = 0o2004001;
const HEADER_BYTES = 8;
const REPLY_TIMEOUT_MS = 4000;

const socket = libc.func('int socket(int domain, int type, int protocol)');
const connect = libc.func('int connect(int fd, void *address, uint32_t length)');

function dial(name: string): Socket | undefined {
  const address = Buffer.from(`\0\0${name}`);
  address.writeUInt16LE(AF_UNIX);
  const fd: number = socket(AF_UNIX, STREAM_NONBLOCK_CLOEXEC, 0);
  if (connect(fd, address, address.length) === 0) return new Socket({ fd, readable: true, writable: true });
  closeSync(fd);
  return undefined;
}

/** Each way, a message is its length as a size_t, then its text and a NUL. No reply in time counts as `timeout`. */
export async function multipathdSocket(command: string, names: string[] = NAMES): Promise<string | null> {
  const daemon = names.reduce<Socket | undefined>((found, name) => found ?? dial(name), undefined);
  if (!daemon) return null;
  const request = Buffer.from(`${'\0'.repeat(HEADER_BYTES)}${command}\0`);
  request.writeBigUInt64LE(BigInt(request.length - HEADER_BYTES));
  daemon.write(request);
  try {
    return await new Promise((resolve) => {
      let reply = Buffer.alloc(0);
      daemon.setTimeout(REPLY_TIMEOUT_MS, () => resolve('timeout\n'));
      daemon.on('error', () => resolve(null)).on('close', () => resolve(null));
      daemon.on('data', (chunk) => {
        reply = Buffer.concat([reply, chunk]);
        const complete = reply.length >= HEADER_BYTES && reply.length >= HEADER_BYTES + Number(reply.readBigUInt64LE());
        if (complete) resolve(reply.toString('utf8', HEADER_BYTES, reply.length - 1));
      });
    });
  } finally {
    daemon.destroy();
  }
}
