import type { Duplex } from 'node:stream';
import type { BirpcReturn } from 'birpc';
import type { AgentCalls } from './agent.ts';
import type { Actions, DeviceCall, Files, Machine, Probes } from './machine.ts';
import { connectRpc } from './rpc.ts';

export type Agent<Extra> = BirpcReturn<AgentCalls & Extra, object>;

/** A machine whose agent is reached through `open`, on first use and again after it has gone. */
export function agentMachine<Extra extends object>(
  open: () => Duplex,
  files: (agent: () => Agent<Extra>) => Promise<Files>,
): Machine {
  let link: { stream: Duplex; rpc: Agent<Extra> } | undefined;
  const close = (): void => void link?.stream.destroy();

  function agent(): Agent<Extra> {
    if (!link || link.stream.destroyed) {
      const stream = open();
      link = { stream, rpc: connectRpc(stream) };
    }
    return link.rpc;
  }

  return {
    close,
    files: () => files(agent),
    probe: (async (name, ...args) => (agent() as Agent<object>).probe(name, args)) as DeviceCall<Probes>,
    async tryLock(paths) {
      const rpc = agent() as Agent<object>;
      const hold = await rpc.lock(paths);
      if (hold === null) return undefined;
      return {
        // Bound to this agent: if it dies the locks are gone, and so must the actions be.
        act: ((name, ...args) => rpc.act(hold, name, args)) as DeviceCall<Actions>,
        release: () => rpc.unlock.asEvent(hold).catch(() => undefined),
      };
    },
  };
}
