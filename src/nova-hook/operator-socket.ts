// How root on the host forces a detach while Temporal is down. Nova's user cannot open this socket.
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { z } from 'zod';
import { runtimeDir, type Settings } from '../config/settings.ts';
import type { DetachInput } from '../contract/detach-request.ts';
import { job } from '../contract/job.ts';
import { force, MAX_VOLUMES } from '../contract/names.ts';
import type { Report } from '../contract/report.ts';
import { volumeRequest } from '../contract/volume.ts';
import { serveHookSocket } from '../daemon/hook-socket.ts';
import type { RoleContext, Service } from '../daemon/service.ts';
import type { Host } from '../host/host.ts';
import { volumesOf } from '../host/topology/instance-volumes.ts';
import { Sysfs } from '../host/topology/sysfs.ts';
import { InputError } from '../util/errors.ts';
import type { JournalEntry } from './journal.ts';

/** With the ticket of a blocked detach, it goes on from that detach's pins. */
const forcedDetach = job
  .pick({ format: true, ticket: true, requestedAt: true, instance: true, origin: true })
  .extend({ volumes: z.array(volumeRequest).max(MAX_VOLUMES), force });

export function operatorSocketPath(settings: Settings): string {
  return join(runtimeDir(settings), 'host-operator.sock');
}

export function serveOperatorSocket(
  { settings, log }: RoleContext,
  host: Host,
  detach: (entry: JournalEntry) => Promise<Report>,
): Promise<Service> {
  return serveHookSocket({
    path: operatorSocketPath(settings),
    group: `${process.getgid?.()}`,
    log,
    schema: forcedDetach,
    async handle(request) {
      const { instance = '' } = request;
      const sysfs = new Sysfs(await host.machine.files());
      const volumes = request.volumes.length > 0 ? request.volumes : volumesOf(host, sysfs, instance);
      if (volumes.length === 0)
        throw new InputError(`no volume here is known to be ${instance}'s. Name it with --wwid`);
      const input: DetachInput = { ...request, host: host.name, volumes };
      return detach({ format: 1, flow: 'operator', input, joins: { id: randomUUID() } });
    },
  });
}
