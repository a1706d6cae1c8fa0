// The device agent makes every call that can block in the kernel, and holds the locks that those calls run under.
// It is a process apart from the worker, so that a call in D state pins one of its threads and nothing else, and so
// that the call's lock outlives a worker that has timed out or been killed.
import { closeSync, futimesSync } from 'node:fs';
import type { Duplex } from 'node:stream';
import { tryLockFile } from '../state/file-lock.ts';
import type { Actions, Devices, Probes } from './machine.ts';
import { connectRpc } from './rpc.ts';

export interface AgentCalls {
  probe(name: keyof Probes, args: unknown[]): Promise<unknown>;
  lock(paths: string[]): number | null;
  act(hold: number, name: keyof Actions, args: unknown[]): Promise<unknown>;
  unlock(hold: number): void;
}

interface HeldLocks {
  fds: number[];
  actions: Promise<unknown>[];
}

/** Serves one worker. Resolves when it has gone and its last call has returned. */
export async function serveAgent(stream: Duplex, devices: Devices, extra: object = {}): Promise<void> {
  const probes = new Map<string, Promise<unknown>>();
  const holds = new Map<number, HeldLocks>();
  const releases = new Set<Promise<unknown>>();
  let lastHold = 0;
  const invoke = async (name: keyof Devices, args: unknown[]): Promise<unknown> =>
    Reflect.apply(devices[name], devices, args);

  const calls: AgentCalls = {
    probe(name, args) {
      const key = JSON.stringify([name, args]);
      const call = probes.get(key) ?? invoke(name, args).finally(() => probes.delete(key));
      probes.set(key, call);
      return call;
    },
    lock(paths) {
      const fds: number[] = [];
      try {
        for (const path of paths) {
          const fd = tryLockFile(path);
          if (fd === undefined) return null;
          fds.push(fd);
        }
        lastHold++;
        // Emptying `fds` keeps them from being closed below.
        holds.set(lastHold, { fds: fds.splice(0), actions: [] });
        return lastHold;
      } finally {
        for (const fd of fds) closeSync(fd);
      }
    },
    act(hold, name, args) {
      const held = holds.get(hold);
      if (!held) throw new Error(`${name} was called without its lock`);
      // A concurrent connect under another volume id sees the lock file's new mtime, and connects again.
      const touch = (): void => {
        for (const fd of held.fds) futimesSync(fd, new Date(), new Date());
      };
      touch();
      const action = invoke(name, args).finally(touch);
      held.actions.push(action);
      return action;
    },
    unlock(hold) {
      const held = holds.get(hold);
      if (!held) return;
      holds.delete(hold);
      const release = Promise.allSettled(held.actions).then(() => {
        for (const fd of held.fds) closeSync(fd);
        releases.delete(release);
      });
      releases.add(release);
    },
  };

  connectRpc(stream, { ...calls, ...extra });
  await new Promise((resolve) => stream.once('close', resolve));
  for (const hold of [...holds.keys()]) calls.unlock(hold);
  await Promise.allSettled([...releases, ...probes.values()]);
}
