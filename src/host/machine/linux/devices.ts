// Every device call that the agent can make on this machine's kernel.
import { isMdArray } from '../../topology/footprint.ts';
import type { Devices } from '../machine.ts';
import { deviceMapper } from './device-mapper.ts';
import { iscsiadm } from './iscsiadm.ts';
import { links } from './links.ts';
import { stopArray } from './md.ts';
import { multipathdSocket } from './multipathd-socket.ts';
import { beginSearch, findUsers } from './openers.ts';
import { run } from './run.ts';
import { scsiDisks } from './scsi.ts';

export const linuxDevices: Devices = {
  ...deviceMapper,
  ...scsiDisks,
  ...links,
  removeMapping: (mapping, deferred) =>
    isMdArray(mapping) ? stopArray(mapping) : deviceMapper.removeMapping(mapping, deferred),
  beginSearch,
  users: findUsers,
  multipathd: multipathdSocket,
  multipathdCli: (command) => run('multipathd', [`-k${command}`], 5000),
  iscsiadm,
};
