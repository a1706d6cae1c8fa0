import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { multipathdSocket } from '../../src/host/machine/linux/multipathd-socket.ts';
import { askMultipathd, parsePaths, parseReply } from '../../src/host/topology/multipathd.ts';

test.each([
  ['0.7 to 0.9.7', 'ok\n', 0, { kind: 'ok' }],
  ['0.7 to 0.9.7', 'fail\n', 0, { kind: 'failed', text: '' }],
  ['0.7 to 0.9.7', 'timeout\n', 0, { kind: 'slow' }],
  ['an old CLI', 'error receiving packet\n', 0, { kind: 'slow' }],
  ['an old CLI', 'error -110 receiving packet\n', 1, { kind: 'slow' }],
  [
    'a daemon that lacks the command',
    'show x: not found\nmultipath-tools v0.7.4 (11/15, 2017)\n',
    0,
    { kind: 'failed' },
  ],
  ['0.9.8 and later', 'fail\nmap or partition in use\n', 0, { kind: 'failed', text: 'map or partition in use' }],
  ['0.9.8 and later', 'fail\ntimeout\n', 0, { kind: 'slow' }],
  ['0.9.8 and later', 'delayed\n', 0, { kind: 'ok' }],
  ['a CLI from 0.9.8', 'timeout\n', 1, { kind: 'slow' }],
  ['a CLI from 0.9.8', 'device not found\n', 1, { kind: 'failed', text: 'device not found' }],
  ['a CLI from 0.9.8', 'permission deny: need to be root\n', 1, { kind: 'failed' }],
  ['a CLI with no daemon', '', 1, { kind: 'absent' }],
  ['a CLI with no daemon', 'ux_socket_connect: Connection refused\n', 1, { kind: 'absent' }],
])('%s: %j, exit %i', (_, text, exitCode, expected) => {
  expect(parseReply(text, exitCode)).toMatchObject(expected);
});

test('paths are read with or without padding', () => {
  expect(parsePaths('sda 3600a\nsdaa   3600b \nnvme0n1 eui.1\n')).toEqual([
    { name: 'sda', wwid: '3600a' },
    { name: 'sdaa', wwid: '3600b' },
  ]);
});

test('the CLI is used only where the socket cannot be reached', async () => {
  const machine = (socket: string | null, cli: object) => ({
    probe: async (name: string) => (name === 'multipathd' ? socket : cli),
  });
  const cli = { exitCode: 0, output: 'from the CLI' };
  expect(await askMultipathd(machine('ok\n', cli), 'show daemon')).toEqual({ kind: 'ok', text: 'ok\n' });
  expect(await askMultipathd(machine(null, cli), 'show daemon')).toEqual({ kind: 'ok', text: 'from the CLI' });
  expect(await askMultipathd(machine(null, { output: 'ENOENT' }), 'show daemon')).toEqual({ kind: 'absent' });
});

test.runIf(process.platform === 'linux')(
  'the socket frames its command, and reads a reply that comes in pieces',
  async () => {
    const dir = mkdtempSync(join(tmpdir(), 'unmoor-'));
    const server = createServer(async (socket) => {
      const [request] = await once(socket, 'data');
      const body = Buffer.from(`${request.readBigUInt64LE()} ${request.toString('utf8', 8, request.length - 1)}\0`);
      socket.write(Buffer.from([body.length, 0, 0]));
      setTimeout(() => socket.end(Buffer.concat([Buffer.alloc(5), body])), 20);
    });
    onTestFinished(() => void server.close(() => rmSync(dir, { recursive: true })));
    await once(server.listen(join(dir, 'up')), 'listening');
    expect(await multipathdSocket('show daemon', [join(dir, 'down'), join(dir, 'up')])).toBe('12 show daemon');
    expect(await multipathdSocket('show daemon', [join(dir, 'down')])).toBeNull();
  },
);
