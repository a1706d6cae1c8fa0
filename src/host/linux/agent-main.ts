// The device agent's process, started by linuxMachine with its worker on descriptor 3.
import { Socket } from 'node:net';
import { serveAgent } from '../agent.ts';
import { deviceMapper } from './device-mapper.ts';
import { multipathdSocket } from './multipathd-socket.ts';
import { findUsers } from './openers.ts';
import { run } from './run.ts';
import { scsiDisks } from './scsi.ts';

process.title = 'unmoor-agent';
// It ends when its worker has gone and its calls have returned; ending sooner would drop their locks.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => undefined);

await serveAgent(new Socket({ fd: 3 }), {
  ...deviceMapper,
  ...scsiDisks,
  users: findUsers,
  multipathd: multipathdSocket,
  multipathdCli: (command) => run('multipathd', [`-k${command}`], 5000),
  // Killing iscsiadm can leave its database locked, and it has time limits of its own.
  iscsiadm: (args) => run('iscsiadm', args),
});
process.exit();
