// The simulator's routes: those about the array as a whole, and all the others.
import { GENERATIONS, SERVICE_LEVELS, type SimArray, SRP } from './array.ts';
import { SLO, type UnisphereCall, type UnisphereRoutes } from './call.ts';
import { GROUP_ROUTES } from './group-routes.ts';
import { HOST_ROUTES } from './host-routes.ts';
import { PORT_ROUTES } from './port-routes.ts';
import { Refusal } from './refusal.ts';
import { SNAPVX_ROUTES } from './snapvx.ts';
import { VIEW_ROUTES } from './view-routes.ts';
import { VOLUME_ROUTES } from './volume-routes.ts';

const POOL_TB = 100;

export function supportedApis({ api }: SimArray): string[] {
  return {
    84: ['84'],
    90: ['90', '84'],
    91: ['91', '90', '84'],
    92: ['92', '91', '90'],
    100: ['100', '92', '91'],
    103: ['103', '102', '101'],
  }[api];
}

function version(array: SimArray, served: boolean): object {
  if (!served) throw new Refusal('Could not find resource', 404);
  const apis = array.api >= 100 && { api_version: `${array.api}`, supported_api_versions: supportedApis(array) };
  return { version: GENERATIONS[array.api].version, ...apis };
}

function system({ array }: UnisphereCall): object {
  const { model, ucode } = GENERATIONS[array.api];
  return { symmetrixId: array.serial, model, local: true, [array.api >= 100 ? 'microcode' : 'ucode']: ucode };
}

function pool({ array, params: [name] }: UnisphereCall): object {
  if (name !== SRP) throw new Refusal(`Could not find SRP ${name}`, 404);
  let [subscribed, used] = [0, 0];
  for (const volume of array.volumes.values()) {
    const terabytes = volume.gigabytes / 1024;
    subscribed += terabytes;
    used += (terabytes * array.allocation(volume)) / 100;
  }
  const capacity =
    array.api >= 100
      ? { fba_srp_capacity: { effective: { total_tb: POOL_TB, used_tb: used, free_tb: POOL_TB - used } } }
      : { srp_capacity: { usable_total_tb: POOL_TB, usable_used_tb: used, subscribed_total_tb: subscribed } };
  return { srpId: SRP, reserved_cap_percent: 10, ...capacity };
}

export const ROUTES: UnisphereRoutes = {
  'GET /version': ({ array }) => version(array, array.api >= 91),
  'GET /system/version': ({ array }) => version(array, array.api === 90),
  'GET /{v}/system/version': ({ array }) => version(array, array.api < 100),
  'GET /{v}/system/symmetrix/{A}': system,
  'GET /{v}/system/tag': () => ({ tag_name: [] }),
  'GET /{v}/replication/capabilities/symmetrix': ({ array }) => ({
    symmetrixCapability: [{ symmetrixId: array.serial, snapVxCapable: true, rdfCapable: true }],
  }),
  'GET /{v}/sloprovisioning/symmetrix': ({ array }) => ({ symmetrixId: [array.serial] }),
  [`GET ${SLO}/slo`]: () => ({ sloId: SERVICE_LEVELS }),
  [`GET ${SLO}/srp/*`]: pool,
  ...VOLUME_ROUTES,
  ...SNAPVX_ROUTES,
  ...GROUP_ROUTES,
  ...VIEW_ROUTES,
  ...HOST_ROUTES,
  ...PORT_ROUTES,
};
