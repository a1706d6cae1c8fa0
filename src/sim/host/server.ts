// A simulated compute host on a Unix socket. A worker with `[host] simulator` uses it in place of its own kernel.
import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { serveAgent } from '../../host/machine/agent.ts';
import { agentMachine } from '../../host/machine/agent-client.ts';
import type { Devices, Machine } from '../../host/machine/machine.ts';
import { simulatedDevices } from './devices.ts';
import { type FileTree, filesOf, render } from './files.ts';
import { SimKernel } from './kernel.ts';

export interface SimulatedHost {
  kernel: SimKernel;
  /** Replace a method to delay it, fail it, or race it. */
  devices: Devices;
  close(): Promise<void>;
}

export async function startSimulatedHost(socketPath: string): Promise<SimulatedHost> {
  const kernel = new SimKernel();
  const devices = simulatedDevices(kernel);
  const workers = new Set<Socket>();
  const server = createServer((socket) => {
    workers.add(socket);
    void serveAgent(socket, devices, { files: () => render(kernel) });
  });
  await once(server.listen(socketPath), 'listening');
  return {
    kernel,
    devices,
    async close() {
      for (const socket of workers) socket.destroy();
      await once(server.close(), 'close');
    },
  };
}

export function simulatedMachine(socketPath: string): Machine {
  return agentMachine<{ files(): FileTree }>(
    () => connect(socketPath),
    async (agent) => filesOf(await agent().files()),
  );
}
