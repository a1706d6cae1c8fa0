// The simulator's masking view routes.
import { z } from 'zod';
import type { SimView } from './array.ts';
import { namesOf, SLO, type UnisphereCall, type UnisphereRoutes } from './call.ts';
import { initiatorId } from './host-routes.ts';
import { found, Refusal, requireFreeName } from './refusal.ts';

const newView = z
  .object({
    maskingViewId: z.string(),
    portGroupSelection: z.object({ useExistingPortGroupParam: z.object({ portGroupId: z.string() }) }),
    hostOrHostGroupSelection: z.object({ useExistingHostParam: z.object({ hostId: z.string() }) }),
    storageGroupSelection: z.object({ useExistingStorageGroupParam: z.object({ storageGroupId: z.string() }) }),
  })
  .transform((body) => ({
    name: body.maskingViewId,
    portGroup: body.portGroupSelection.useExistingPortGroupParam.portGroupId,
    host: body.hostOrHostGroupSelection.useExistingHostParam.hostId,
    group: body.storageGroupSelection.useExistingStorageGroupParam.storageGroupId,
  }));

function viewOf({ array, params: [name = ''] }: UnisphereCall): SimView {
  return found(array.views.get(name), `masking view ${name}`);
}

function describe({ name, host, portGroup, group }: SimView): object {
  return { maskingViewId: name, hostId: host, portGroupId: portGroup, storageGroupId: group };
}

function list({ array, query }: UnisphereCall): object {
  const [host, portGroup] = [query.get('host_or_host_group_name'), query.get('port_group_name')];
  const views = [...array.views.values()]
    .filter((view) => !host || view.host === host)
    .filter((view) => !portGroup || view.portGroup === portGroup);
  return { maskingViewId: namesOf(views) };
}

function create({ array, body }: UnisphereCall): object {
  const view = newView.parse(body);
  requireFreeName(view.name, array.views);
  array.host(view.host);
  array.portGroup(view.portGroup);
  if (array.devicesIn(view.group).length === 0) throw new Refusal(`${view.group} has no device`);
  array.views.set(view.name, view);
  array.numberLuns();
  return describe(view);
}

/** A row for each path: a device, an initiator and a port. */
function connections(call: UnisphereCall): object {
  const { array, query } = call;
  const view = viewOf(call);
  const wanted = query.get('volume_id');
  const shown = array.exportsOf(view).filter(({ device }) => !wanted || device === wanted);
  const maskingViewConnection = shown.flatMap(({ device, lun, initiator }) =>
    array.portGroup(view.portGroup).map((port) => ({
      volumeId: device,
      host_lun_address: lun.toString(16).toUpperCase().padStart(4, '0'),
      cap_gb: array.volume(device).gigabytes.toFixed(1),
      initiatorId: initiatorId(port, initiator),
      dir_port: `${port.director}:${port.port}`,
    })),
  );
  return { maskingViewConnection };
}

export const VIEW_ROUTES: UnisphereRoutes = {
  [`GET ${SLO}/maskingview`]: list,
  [`POST ${SLO}/maskingview`]: create,
  [`GET ${SLO}/maskingview/*`]: (call) => describe(viewOf(call)),
  [`DELETE ${SLO}/maskingview/*`]: (call) => void call.array.views.delete(viewOf(call).name),
  [`GET ${SLO}/maskingview/*/connections`]: connections,
};
