// What Cinder's driver asks of Unisphere beyond a delete: pools' capacity, an unmap's masking, and a group's lookup.
import type { Unisphere } from '../../../../src/sim/unisphere/server.ts';

const SLO = '/{v}/sloprovisioning/symmetrix/{A}';

export function addDriverRoutes({ routes }: Unisphere) {
  routes[`GET ${SLO}/srp/*`] = () => ({
    srpId: 'SRP_1',
    reserved_cap_percent: 10,
    srp_capacity: { usable_total_tb: 100, usable_used_tb: 10, subscribed_total_tb: 20 },
  });
  routes[`GET ${SLO}/storagegroup`] = () => ({ storageGroupId: [] });
  routes[`GET ${SLO}/maskingview/*/connections`] = ({ query }) => ({
    maskingViewConnection: [{ volumeId: query.get('volume_id'), host_lun_address: '0001', dir_port: 'SE-1E:4' }],
  });
}
