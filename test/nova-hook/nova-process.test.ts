// Which process is nova-compute, and whether its configuration selects the hook.
import { randomUUID } from 'node:crypto';
import { chmodSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { findNova, HOOK_DRIVER, loadsHook } from '../../src/nova-hook/nova-process.ts';

const dir = mkdtempSync(join(tmpdir(), 'unmoor-'));
chmodSync(dir, 0o755);
afterAll(() => rmSync(dir, { recursive: true }));

/** A shell that calls itself Python, since it takes `-f` and `-u` ahead of a script as Python takes `-s`. */
function start(options: string[], args: string[], user = {}) {
  const program = `nova-compute-${randomUUID()}`;
  writeFileSync(join(dir, program), 'read line', { mode: 0o644 });
  const child = execa('/bin/sh', [...options, join(dir, program), ...args], {
    argv0: '/usr/bin/python3',
    cwd: dir,
    reject: false,
    ...user,
  });
  onTestFinished(async () => {
    child.stdin.end();
    await child;
  });
  return { program, pid: String(child.pid) };
}

test("the interpreter's options do not hide it", () => {
  const { program, pid } = start(['-f', '-u'], ['--debug']);
  expect(findNova(program, [])).toMatchObject({ pid, args: ['--debug'] });
});

test("a process of that name counts only if it is root's, the worker's or in Nova's group", () => {
  const isRoot = process.getuid() === 0;
  const { program, pid } = start([], [], isRoot ? { uid: 4242, gid: 4242 } : {});
  expect(findNova(program, [4242])?.pid).toBe(pid);
  // Only root can start another user's process.
  expect(findNova(program, [4343])?.pid).toBe(isRoot ? undefined : pid);
});

test("its configuration is read through the operator's links, but not through Nova's, nor from a FIFO", async () => {
  writeFileSync(join(dir, 'hooked.conf'), `[DEFAULT]\ncompute_driver = ${HOOK_DRIVER}\n`);
  mkdirSync(join(dir, 'novas'));
  chmodSync(join(dir, 'novas'), 0o770);
  for (const link of ['link.conf', 'novas/link.conf']) symlinkSync(join(dir, 'hooked.conf'), join(dir, link));
  await execa('mkfifo', [join(dir, 'novas/fifo.conf')]);
  const hooked = (file: string) => loadsHook(findNova(start([], ['--config-file', file]).program));
  const files = ['hooked.conf', 'link.conf', 'novas/link.conf', 'novas/fifo.conf'];
  expect(files.map(hooked)).toEqual([true, true, false, false]);
});
