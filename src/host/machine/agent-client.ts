import type { Duplex } from 'node:stream';
import type { BirpcReturn } from 'birpc';
import type { AgentCalls } from './agent.ts';
import type { Actions, DeviceCall, Files, Machine, Probes } from './machine.ts';
import { connectRpc } from './rpc.ts';

/** An idle worker gives the agent's memory back. */
const IDLE_MS = 120_000;

export type Agent<Extra> = BirpcReturn<AgentCalls & Extra, object>;

/** A machine whose agent is reached through `open`, on first use and again after it has gone. */
export function agentMachine<Extra extends object>(
  open: () => Duplex,
  files: (agent: () => Agent<Extra>) => Promise<Files>,
): Machine {
  let link: { stream: Duplex; rpc: Agent<Extra> } | undefined;
  let busy = 0;
  const close = (): void => void link?.stream.destroy();
  const idle = setTimeout(() => {
    if (busy === 0) close();
  }, IDLE_MS).unref();

  function agent(): Agent<Extra> {
    if (!link || link.stream.destroyed) {
      const stream = open();
      link = { stream, rpc: connectRpc(stream) };
    }
    return link.rpc;
  }

  async function using<T>(work: (rpc: Agent<object>) => Promise<T>): Promise<T> {
    busy++;
    try {
      return await work(agent() as Agent<object>);
    } finally {
      busy--;
      idle.refresh();
    }
  }

  return {
    close,
    files: () => files(agent),
    probe: ((name, ...args) => using((rpc) => rpc.probe(name, args))) as DeviceCall<Probes>,
    tryLock: (paths) =>
      using(async (rpc) => {
        const hold = await rpc.lock(paths);
        if (hold === null) return undefined;
        busy++;
        return {
          // Bound to this agent: if it dies the locks are gone, and so must the actions be.
          act: ((name, ...args) => rpc.act(hold, name, args)) as DeviceCall<Actions>,
          async release() {
            busy--;
            idle.refresh();
            await rpc.unlock.asEvent(hold).catch(() => undefined);
          },
        };
      }),
  };
}
