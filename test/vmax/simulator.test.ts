// What the simulated array refuses. Cinder's driver, which is run against it too, never asks for these.
import { expect, test } from 'vitest';
import { DEFAULT_GROUP, SimArray } from '../../src/sim/unisphere/array.ts';
import { SLO } from '../../src/sim/unisphere/call.ts';
import { ROUTES } from '../../src/sim/unisphere/routes.ts';

const [MASKED, FREE, SMALL] = ['0012A', '0012B', '0012C'];
const [PARENT, CHILD, HOST] = ['OS-a-I-PG1-SG', 'OS-a-SRP_1-DiamodNONE-PG1', 'OS-a-I-IG'];
const SNAPSHOT = 'PUT /private/{v}/replication/symmetrix/{A}/snapshot/*';

function arrange() {
  const array = new SimArray();
  for (const gigabytes of [10, 10, 1]) array.addVolume({ gigabytes });
  array.mask(MASKED, 'a');
  array.addGroup('empty', {});
  array.link(array.addSnapshot(MASKED, { name: 'daily' }), FREE);
  return array;
}

const send = (array: SimArray, route: string, name: string, body?: object) =>
  ROUTES[route]({ array, params: [name], query: new URLSearchParams(), body, iterate: (rows) => rows });
const edit = (group: string, action: object) =>
  [`PUT ${SLO}/storagegroup/*`, group, { editStorageGroupActionParam: action }] as const;
const add = (group: string, device: string) =>
  edit(group, { expandStorageGroupParam: { addSpecificVolumeParam: { volumeId: [device] } } });
const link = (name: string) =>
  [
    SNAPSHOT,
    'daily',
    { action: 'Link', deviceNameListSource: [{ name: MASKED }], deviceNameListTarget: [{ name }] },
  ] as const;
const view = (storageGroupId: string) => ({
  maskingViewId: 'second',
  portGroupSelection: { useExistingPortGroupParam: { portGroupId: 'PG1' } },
  hostOrHostGroupSelection: { useExistingHostParam: { hostId: HOST } },
  storageGroupSelection: { useExistingStorageGroupParam: { storageGroupId } },
});

test.for([
  ['more than one storage group in use by FAST', ...add(CHILD, FREE)],
  ['is a parent', ...add(PARENT, FREE)],
  ['left with no device', ...edit(CHILD, { removeVolumeParam: { volumeId: [MASKED] } })],
  ['left with no device', ...edit(PARENT, { removeStorageGroupParam: { storageGroupId: [CHILD], force: true } })],
  ['is not a member', ...edit(DEFAULT_GROUP, { removeVolumeParam: { volumeId: [FREE, MASKED] } })],
  ['already exists', `POST ${SLO}/storagegroup`, '', { storageGroupId: 'EMPTY', srpId: 'None' }],
  ['is in a masking view', `DELETE ${SLO}/storagegroup/*`, CHILD],
  ['is in a masking view', `DELETE ${SLO}/host/*`, HOST],
  ['in another Initiator Group', `POST ${SLO}/host`, '', { hostId: 'b', initiatorId: ['iqn.1993-08.org.debian:a'] }],
  ['has no device', `POST ${SLO}/maskingview`, '', view('empty')],
  ['already a Copy session Target', ...link(FREE)],
  ['smaller than its source', ...link(SMALL)],
] as const)('"%s" is refused (%s %s), and nothing changes', ([message, route, name, body]) => {
  const array = arrange();
  const before = array.frozen();
  expect(() => send(array, route, name, body)).toThrow(message);
  expect(array.frozen()).toEqual(before);
});

test('two views of one host on the same ports give no LUN twice', () => {
  const array = arrange();
  send(array, `POST ${SLO}/maskingview`, '', view(DEFAULT_GROUP));
  expect(array.exports().map(({ device, lun }) => [device, lun])).toEqual([
    [MASKED, 1],
    [FREE, 2],
    [SMALL, 3],
  ]);
});
