// The simulator's routes for hosts, which are also called initiator groups, and for their initiators.
import { z } from 'zod';
import type { SimArray } from './array.ts';
import { namesOf, SLO, type UnisphereCall, type UnisphereRoutes, unlessEmpty } from './call.ts';
import type { SimPort } from './ports.ts';
import { found, Refusal, requireFreeName } from './refusal.ts';

const WWPN = /^[0-9a-f]{16}$/i;

const newHost = z.object({
  hostId: z.string(),
  initiatorId: z.array(z.union([z.string().regex(WWPN), z.string().regex(/^(iqn|eui)\./)])).default([]),
});

const same = (one: string, other: string): boolean => one.toLowerCase() === other.toLowerCase();

export const initiatorId = ({ director, port }: SimPort, initiator: string): string =>
  `${director}:${port}:${initiator}`;

/** The array lists an initiator once for each port that it can reach. */
function initiators(array: SimArray): { id: string; initiator: string; host: string }[] {
  const ports = [...array.portGroups.values()].flat();
  return [...array.hosts].flatMap(([host, members]) =>
    members.flatMap((initiator) =>
      ports
        .filter(({ iscsi }) => Boolean(iscsi) !== WWPN.test(initiator))
        .map((port) => ({ id: initiatorId(port, initiator), initiator, host })),
    ),
  );
}

function viewNames(array: SimArray, name: string): string[] {
  return namesOf([...array.views.values()].filter(({ host }) => host === name));
}

function describeHost(array: SimArray, name: string): object {
  const members = array.host(name);
  const views = viewNames(array, name);
  return {
    hostId: name,
    type: members.some((initiator) => WWPN.test(initiator)) ? 'Fibre' : 'iSCSI',
    num_of_initiators: members.length,
    initiator: unlessEmpty(members),
    num_of_masking_views: views.length,
    maskingview: unlessEmpty(views),
  };
}

function createHost({ array, body }: UnisphereCall): object {
  const { hostId: name, initiatorId: members } = newHost.parse(body);
  requireFreeName(name, array.hosts);
  const taken = initiators(array).find(({ initiator }) => members.some((member) => same(member, initiator)));
  if (taken) throw new Refusal(`The initiator ${taken.initiator} is already in use in another Initiator Group`);
  array.hosts.set(name, members);
  return describeHost(array, name);
}

function deleteHost({ array, params: [name = ''] }: UnisphereCall): undefined {
  array.host(name);
  if (viewNames(array, name).length > 0) throw new Refusal(`${name} is in a masking view`);
  array.hosts.delete(name);
}

function listInitiators({ array, query }: UnisphereCall): object {
  const wanted = query.get('initiator_hba');
  const matching = initiators(array).filter(({ initiator }) => !wanted || same(initiator, wanted));
  return { initiatorId: matching.map(({ id }) => id) };
}

function describeInitiator({ array, params: [wanted] }: UnisphereCall): object {
  const match = initiators(array).find(({ id }) => id === wanted);
  const { initiator, host } = found(match, `initiator ${wanted}`);
  return { initiatorId: initiator, host, maskingview: unlessEmpty(viewNames(array, host)) };
}

export const HOST_ROUTES: UnisphereRoutes = {
  [`POST ${SLO}/host`]: createHost,
  [`GET ${SLO}/host/*`]: ({ array, params: [name = ''] }) => describeHost(array, name),
  [`DELETE ${SLO}/host/*`]: deleteHost,
  [`GET ${SLO}/initiator`]: listInitiators,
  [`GET ${SLO}/initiator/*`]: describeInitiator,
};
