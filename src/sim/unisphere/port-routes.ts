// The simulator's port group and director port routes.
import type { SimArray } from './array.ts';
import { flag, SLO, type UnisphereCall, type UnisphereRoutes } from './call.ts';
import type { SimPort } from './ports.ts';
import { found } from './refusal.ts';

const DIRECTOR = '/{v}/system/symmetrix/{A}/director/*';

const keyOf = ({ director, port }: SimPort): object => ({ directorId: director, portId: port });

/** Unisphere 10 renamed the mark of an iSCSI target's virtual port. */
const virtualMark = ({ api }: SimArray): string => (api >= 100 ? 'iscsi_endpoint' : 'iscsi_target');

function portsOf({ array, params: [director] }: UnisphereCall): SimPort[] {
  return [...array.portGroups.values()].flat().filter((port) => port.director === director);
}

function portGroup({ array, params: [name = ''] }: UnisphereCall): object {
  const ports = array.portGroup(name);
  return {
    portGroupId: name,
    symmetrixPortKey: ports.map(keyOf),
    num_of_ports: ports.length,
    type: ports.some(({ iscsi }) => iscsi) ? 'iSCSI' : 'Fibre',
  };
}

function listPorts(call: UnisphereCall): object {
  const ip = call.query.get('ip_list');
  const virtual = call.query.get(virtualMark(call.array));
  const keys = portsOf(call)
    .filter(({ iscsi }) => !ip || iscsi?.ip === ip)
    .flatMap((port) => {
      const physical = { ...port, port: port.iscsi?.physicalPort ?? port.port };
      const virtuals = port.iscsi ? [port] : [];
      if (virtual === null) return [physical, ...virtuals];
      return flag.parse(virtual) ? virtuals : [physical];
    });
  return { symmetrixPortKey: keys.map(keyOf) };
}

function describePort(call: UnisphereCall): object {
  const [director, id] = call.params;
  const match = portsOf(call).find((each) => each.port === id);
  const port = found(match, `port ${director}:${id}`);
  const iscsi = port.iscsi && { [virtualMark(call.array)]: true, ip_addresses: [port.iscsi.ip], tcp_port: 3260 };
  const status = { director_status: 'Online', port_status: 'ON' };
  return { symmetrixPort: { symmetrixPortKey: keyOf(port), identifier: port.identifier, ...status, ...iscsi } };
}

export const PORT_ROUTES: UnisphereRoutes = {
  [`GET ${SLO}/portgroup/*`]: portGroup,
  [`GET ${DIRECTOR}/port`]: listPorts,
  [`GET ${DIRECTOR}/port/*`]: describePort,
};
