// Whatever Nova's user leaves in the directories that it can write, the worker touches no other file and goes on.
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { pino } from 'pino';
import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import { z } from 'zod';
import { loadSettings } from '../../src/config/settings.ts';
import { groupId, serveHookSocket } from '../../src/daemon/hook-socket.ts';
import { tryLockFile } from '../../src/host/state/file-lock.ts';
import { Records } from '../../src/host/state/records.ts';
import { Journal } from '../../src/nova-hook/journal.ts';
import { localHost } from '../../src/roles/local-host.ts';

const GID = process.getuid() === 0 ? 4242 : process.getgid();
const recordOf = (volume: string, more = {}) =>
  ({
    format: 1,
    volume,
    wwid: `w-${volume}`,
    generation: 1,
    connectedAt: 1,
    state: 'connected',
    instances: {},
    ...more,
  }) as const;

let dir: string;
let records: Records;
let journal: Journal;
let before: unknown;
const at = (...names: string[]) => join(dir, ...names);
const settingsWith = (conf = '') => {
  fs.writeFileSync(at('unmoor.conf'), conf);
  return loadSettings({}, { UNMOOR_CONFIG: at('unmoor.conf'), UNMOOR_STATE_DIR: at('state') });
};
const bystanders = () =>
  ['', ...fs.readdirSync(at('other'))].map((name) => {
    const { uid, gid, mode, size, mtimeMs } = fs.statSync(at('other', name));
    return { name, uid, gid, mode, size, mtimeMs };
  });
function prepare() {
  records.prepare(GID);
  journal.prepare(GID);
}

beforeEach(() => {
  dir = fs.mkdtempSync(join(tmpdir(), 'unmoor-'));
  fs.mkdirSync(at('other'), 0o700);
  fs.writeFileSync(at('other/a.json'), JSON.stringify(recordOf('a')), { mode: 0o600 });
  fs.mkdirSync(at('nova/tmp'), { recursive: true });
  for (const name of ['nova', 'nova/tmp']) fs.chmodSync(at(name), 0o770);
  records = new Records(at('state'));
  journal = new Journal(settingsWith());
  prepare();
  before = bystanders();
});
afterEach(() => {
  expect(bystanders()).toEqual(before);
  fs.rmSync(dir, { recursive: true });
});

const PLANTS: Record<string, (path: string) => void> = {
  'a link to a file': (path) => fs.symlinkSync(at('other/a.json'), path),
  'a link to a directory': (path) => fs.symlinkSync(at('other'), path),
  'a link to nothing': (path) => fs.symlinkSync(at('other/new'), path),
  'a FIFO': (path) => execFileSync('mkfifo', [path]),
  'a huge file': (path) => {
    fs.writeFileSync(path, '');
    fs.truncateSync(path, 2 ** 30);
  },
};

describe.for(Object.keys(PLANTS))('%s', (kind) => {
  function plant(name: string) {
    fs.rmSync(at(name), { recursive: true, force: true });
    PLANTS[kind](at(name));
  }

  test('in place of a record stops only that volume, and a write replaces it', async () => {
    await records.save(recordOf('b'));
    plant('state/host/volumes/a.json');
    expect(() => records.byVolume('a')).toThrow('volumes/a.json');
    expect(records.all()).toEqual([recordOf('b')]);
    await records.save(recordOf('a'));
    expect(records.byWwid('w-a')).toEqual(recordOf('a'));
    plant('state/host/wwids/w-a');
    expect(() => records.byWwid('w-a')).toThrow('wwids/w-a');
  });

  test('in place of a request or of loaded.json is not read', () => {
    plant('state/host/nova-hook/spool/a.json');
    plant('state/host/nova-hook/loaded.json');
    expect(journal.spooled()).toMatchObject([{ fault: expect.stringMatching(/plain file|8 MB/) }]);
    expect(journal.loaded()).toBeUndefined();
  });

  test.for(['volumes', 'wwids', 'nova-hook', 'nova-hook/spool'])('in place of %s is put aside', async (name) => {
    plant(`state/host/${name}`);
    await expect(async () => [journal.spooled(), await records.save(recordOf('b'))]).rejects.toThrow('no directory');
    prepare();
    await records.save(recordOf('b'));
    expect([journal.spooled(), records.all()]).toEqual([[], [recordOf('b')]]);
  });

  test("in Nova's lock directory is never locked through", () => {
    plant(`nova/tmp/lock.${process.pid}`);
    fs.closeSync(tryLockFile(at('nova/tmp/lock')));
    plant('nova/tmp/lock');
    // A lock file's size does not matter, since it is never read.
    if (kind === 'a huge file') fs.closeSync(tryLockFile(at('nova/tmp/lock')));
    else expect(() => tryLockFile(at('nova/tmp/lock'))).toThrow('not a plain file');
    plant('nova/tmp');
    for (const path of ['nova/tmp/lock', 'nova/tmp/deeper/lock']) expect(() => tryLockFile(at(path))).toThrow('"tmp"');
  });

  test("in place of the socket is replaced, and in place of the socket's directory is refused", async () => {
    const serve = (path: string) =>
      serveHookSocket({ path, group: String(GID), schema: z.object({}), handle: async () => ({}), log: pino() });
    plant('nova/hook.sock');
    const socket = await serve(at('nova/hook.sock'));
    expect(fs.lstatSync(at('nova/hook.sock'))).toMatchObject({ gid: GID, mode: 0o140660 });
    await socket.stop();
    plant('nova/tmp');
    await expect(serve(at('nova/tmp/a.json'))).rejects.toThrow('"tmp"');
  });
});

test('a hard link to another file is no lock', () => {
  fs.linkSync(at('other/a.json'), at('nova/tmp/lock'));
  expect(() => tryLockFile(at('nova/tmp/lock'))).toThrow('hard link');
});

test("the operator's own links are followed, and a missing lock directory is made for Nova", () => {
  if (process.getuid() === 0) fs.chownSync(at('nova'), GID, GID);
  fs.symlinkSync('nova', at('moved'));
  fs.closeSync(tryLockFile(at('moved/locks/lock')));
  const { uid, gid } = fs.statSync(at('nova'));
  expect(fs.statSync(at('nova/locks'))).toMatchObject({ uid, gid });
  expect(fs.statSync(at('nova/locks/lock'))).toMatchObject({ uid, gid, mode: 0o100660 });
});

test('a record keeps the fields of a later version', async () => {
  await records.save(recordOf('a', { later: [1] }));
  await records.save({ ...records.byVolume('a'), generation: 2 });
  expect(records.byVolume('a')).toMatchObject({ generation: 2, later: [1] });
});

test('an old pin goes if its work finished or its volume has moved on, unless it is still in use', async () => {
  await records.save(recordOf('same'));
  await records.save(recordOf('reconnected', { generation: 2 }));
  await records.save(recordOf('detached', { state: 'detached' }));
  const pins = {
    finished: { volume: 'same', finished: true },
    cancelled: { volume: 'same' },
    superseded: { volume: 'reconnected' },
    kept: { volume: 'detached' },
    parked: { volume: 'detached' },
  };
  for (const [ticket, pin] of Object.entries(pins)) {
    await records.keep(ticket, 'v', { generation: 1, ...pin });
    fs.utimesSync(at(`state/host/pins/${ticket}.v.json`), 1, 1);
  }
  await records.keep('recent', 'v', { generation: 1, ...pins.superseded });
  records.pinned('parked', 'v', z.object({}));
  await records.prune();
  expect(fs.readdirSync(at('state/host/pins'))).toEqual(['cancelled.v.json', 'parked.v.json', 'recent.v.json']);
});

test("the lock is Nova's from the moment that Nova is configured", async () => {
  const host = await localHost(settingsWith(`[host]\nnova_conf = ${at('nova.conf')}`));
  expect(dirname(host.osBrickLock)).not.toBe(at('nova/tmp'));
  fs.writeFileSync(at('nova.conf'), `[oslo_concurrency]\nlock_path = ${at('nova/tmp')}`);
  expect(dirname(host.osBrickLock)).toBe(at('nova/tmp'));
  host.machine.close();
});

test('a group is looked up through the name service', () => {
  fs.writeFileSync(at('getent'), '#!/bin/sh\n[ "$3" = in-ldap ] && echo in-ldap:*:4343:\n', { mode: 0o755 });
  const path = process.env.PATH;
  process.env.PATH = `${dir}:${path}`;
  const found = [groupId('in-ldap'), groupId(randomUUID())];
  process.env.PATH = path;
  expect(found).toEqual([4343, undefined]);
});
