// The device agent's process, started by linuxMachine with its worker on descriptor 3.
import { Socket } from 'node:net';
import { serveAgent } from '../agent.ts';
import { linuxDevices } from './devices.ts';

process.title = 'unmoor-agent';
// It ends when its worker has gone and its calls have returned; ending sooner would drop their locks.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => undefined);

await serveAgent(new Socket({ fd: 3 }), linuxDevices);
process.exit();
