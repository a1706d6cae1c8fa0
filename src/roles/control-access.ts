// What a control worker can reach with its own settings, files and environment.
import { z } from 'zod';
import type { Settings } from '../config/settings.ts';
import type { Blocker } from '../contract/report.ts';
import { readCinderConf } from '../openstack/cinder-conf.ts';
import { cloudOf } from '../openstack/cloud-source.ts';
import { messageOf } from '../util/errors.ts';
import { Arrays } from '../vmax/arrays.ts';
import type { Dialect } from '../vmax/unisphere/connection.ts';
import { ArrayFault } from '../vmax/unisphere/fault.ts';

const fault = z.object({ fault: z.string() });
const blocker = z.object({ code: z.string(), message: z.string(), next: z.string() });
const arrayProbe = z.union([
  z.object({ array: z.string(), blocker }),
  z.object({ array: z.string(), server: z.string(), version: z.string() }),
]);

export const accessSchema = z.object({
  arrays: z.union([fault, z.array(arrayProbe)]),
  /** `null` if there are no credentials. */
  cinder: z.union([fault, z.object({ arrays: z.array(z.string()) })]).nullable(),
  nova: z.union([fault, z.object({ computeHosts: z.number() })]).nullable(),
});
export type Access = z.infer<typeof accessSchema>;

/** Cinder and Nova are each asked what they tell only an admin. */
export async function probeAccess(settings: Settings): Promise<Access> {
  const [arrays, cinder, nova] = await Promise.all([
    orFault(() => probeArrays(settings)),
    orFault(async () => {
      const cloud = cloudOf(settings);
      return cloud ? { arrays: await cloud.cinder.arrays() } : null;
    }),
    orFault(async () => {
      const cloud = cloudOf(settings);
      return cloud ? { computeHosts: (await cloud.nova.computeHosts()).length } : null;
    }),
  ]);
  return { arrays, cinder, nova };
}

function orFault<T>(probe: () => Promise<T>): Promise<T | { fault: string }> {
  return probe().catch((error: unknown) => ({ fault: messageOf(error) }));
}

type Probe = { array: string } & (({ server: string } & Dialect) | { blocker: Blocker });

/** Asks each configured array for its versions. Throws an InputError if cinder.conf can't be read. */
async function probeArrays(settings: Settings): Promise<Probe[]> {
  const arrays = new Arrays(
    { ...settings.array, read_timeout: Math.min(settings.array.read_timeout, 5000) },
    readCinderConf,
  );
  const probes = arrays.all().map(async ({ serial: array, failover }): Promise<Probe> => {
    try {
      const { server, dialect } = await failover.probe();
      return { array, server: server.name, ...dialect };
    } catch (error) {
      if (error instanceof ArrayFault) return { array, blocker: error.blocker };
      throw error;
    }
  });
  return Promise.all(probes).finally(() => arrays.close());
}
