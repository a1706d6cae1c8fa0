import { expect, test } from 'vitest';
import { canonicalPortal } from '../../src/contract/portal.ts';
import { volumeRequest } from '../../src/contract/volume.ts';
import { parseConnectionInfo, parseConnectionInfoFile } from '../../src/openstack/connection-info.ts';

const VOLUME = '7c9e6679-7425-40de-944b-e07fc1f90ae7';
const WWID = '360000970000197800123533030313241';
const IQN = 'iqn.1992-04.com.emc:600009700bca30c0';
const iscsi = (data: object = {}) => ({
  driver_volume_type: 'iscsi',
  data: { target_portal: '192.0.2.1:3260', target_iqn: IQN, target_lun: 1, ...data },
});
const fc = (data: object) => ({ driver_volume_type: 'fibre_channel', data });
const luns = (info: object) => parseConnectionInfo(info).addresses.map(({ lun }) => lun);

test.each([
  ['192.0.2.1', '192.0.2.1:3260'],
  [' 192.0.2.1:3261,1 ', '192.0.2.1:3261'],
  ['192.000.002.010:3260,-1', '192.0.2.10:3260'],
  ['[2001:DB8:0:0:0:0:0:1]:3260', '[2001:db8::1]:3260'],
  ['[2001:db8::1]', '[2001:db8::1]:3260'],
  ['2001:db8::1', '[2001:db8::1]:3260'],
  ['2001:db8::1:3260', '[2001:db8::1]:3260'],
  ['[fe80::1%eth0]:3260', '[fe80::1]:3260'],
  ['[::ffff:192.0.2.1]:3260', '192.0.2.1:3260'],
  ['SAN.example.com.', 'san.example.com:3260'],
  ['192.0.2.300', undefined],
  ['192.0.2.1:0', undefined],
  ['-p', undefined],
  ['', undefined],
])('portal %j is %j', (text, canonical) => {
  expect(canonicalPortal(text)).toBe(canonical);
});

test('the flat and nested forms agree, pass the host check, and keep no secret', () => {
  const { data } = iscsi({ volume_id: VOLUME.toUpperCase(), auth_password: 'hunter2', qos_specs: null });
  const expected = {
    volumeId: VOLUME,
    addresses: [{ transport: 'iscsi', portal: '192.0.2.1:3260', iqn: IQN, lun: 1 }],
  };
  expect(parseConnectionInfo({ driver_volume_type: 'iscsi', data })).toEqual(expected);
  expect(volumeRequest.parse(parseConnectionInfo({ driver_volume_type: 'iSCSI', ...data }))).toEqual(expected);
});

test('plural keys win, and LUNs pair by index or are repeated', () => {
  const plural = { target_portals: ['192.0.2.1', '192.0.2.2'], target_iqns: [IQN, IQN] };
  expect(luns(iscsi({ ...plural, target_luns: ['3', 4] }))).toEqual([3, 4]);
  expect(luns(iscsi({ ...plural, target_luns: [] }))).toEqual([1, 1]);
  expect(luns(iscsi({ target_lun: undefined }))).toEqual([0]);
});

test.each([
  ['SAM', 300, 300],
  ['SAM2', 255, 255],
  ['SAM2', 256, 16_640],
  ['SAM3-flat', 1, 16_385],
])('under %s, LUN %i is %i in sysfs', (addressing_mode, target_lun, expected) => {
  expect(luns(iscsi({ addressing_mode, target_lun }))).toEqual([expected]);
});

test('Fibre Channel ports come as one, a list or the plural key, in any spelling', () => {
  const port = (lun: number, wwpn = '500009700000000a') => ({ transport: 'fc', wwpn, lun });
  expect(parseConnectionInfo(fc({ target_wwn: '50:00:09:70:00:00:00:0A', target_lun: '2' })).addresses).toEqual([
    port(2),
  ]);
  const both = { target_wwn: 'ffffffffffffffff', target_wwns: ['0x500009700000000a', '500009700000000B'] };
  expect(parseConnectionInfo(fc({ ...both, target_luns: [5] })).addresses).toEqual([
    port(5),
    port(5, '500009700000000b'),
  ]);
  expect(luns(fc({ ...both, target_luns: [5, 6], targets: [['ffffffffffffffff', 9]] }))).toEqual([5, 6]);
});

test.each([
  [{ multipath_id: WWID }, WWID],
  [{ device_path: `/dev/disk/by-id/dm-uuid-mpath-${WWID}` }, WWID],
  [{ device_path: `/dev/disk/by-id/os-brick+dev+mapper+${WWID}` }, WWID],
  [{ device_path: '/dev/mapper/mpatha' }, undefined],
  [{ device_path: '/dev/dm-3' }, undefined],
])('%j gives the WWID %s', (data, wwid) => {
  expect(parseConnectionInfo(iscsi(data)).wwid).toBe(wwid);
});

test.each([
  [{ driver_volume_type: 'rbd', data: {} }, 'driver_volume_type'],
  [iscsi({ target_portals: ['192.0.2.1', '192.0.2.2'], target_iqns: [IQN] }), 'target_iqns'],
  [iscsi({ target_portals: ['192.0.2.1', '192.0.2.2'], target_iqns: [IQN, IQN], target_luns: [1] }), 'target_luns'],
  [iscsi({ target_lun: 'one' }), 'target_lun'],
  [iscsi({ target_lun: -1 }), 'target_lun'],
  [iscsi({ target_lun: null }), 'target_lun'],
  [iscsi({ target_iqn: '--logoutall=all' }), 'target_iqn'],
  [iscsi({ target_portal: undefined }), 'target_portal'],
  [iscsi({ addressing_mode: 'SAM4' }), 'addressing_mode'],
  [iscsi({ volume_id: '../../etc' }), 'volume_id'],
  [fc({ target_wwn: ['5000'] }), 'target_wwn[0]'],
  [fc({ target_wwn: [] }), 'target_wwn'],
  ['text', 'connection_info object'],
])('%j is refused, naming %s', (info, field) => {
  expect(() => parseConnectionInfo(info)).toThrow(field);
});

const flat = { driver_volume_type: 'iscsi', ...iscsi({ auth_password: 'hunter2' }).data };
const attachment = { id: '1', volume_id: VOLUME, status: 'attached', connection_info: flat };

test.each([
  ['openstack volume attachment show', { ID: '1', 'Volume ID': VOLUME, Status: 'attached', Properties: flat }],
  ["the API's attachment", { attachment }],
  ["the API's list", { attachments: [attachment] }],
  ['initialize_connection', { connection_info: iscsi({ volume_id: VOLUME }) }],
  ['a database row', { volume_id: VOLUME, deleted: 0, connection_info: JSON.stringify(iscsi()) }],
  ['a list of rows', [{ volume_id: VOLUME, connection_info: JSON.stringify(flat) }]],
  ['the column alone', JSON.stringify(iscsi({ volume_id: VOLUME }))],
])('a file may hold %s', (_, document) => {
  expect(parseConnectionInfoFile(JSON.stringify(document), 'file')).toEqual([
    { volumeId: VOLUME, addresses: [{ transport: 'iscsi', portal: '192.0.2.1:3260', iqn: IQN, lun: 1 }] },
  ]);
});

test.each([
  ["{'driver_volume_type': 'iscsi', 'data': {'auth_password': 'hunter2'}}", 'Python repr'],
  ["DEBUG os_brick [req-1] ==> disconnect_volume: {u'auth_password': u'hunter2', u'encrypted': False}", 'Python repr'],
  [JSON.stringify({ connection_info: "{'auth_password': 'hunter2'}" }), 'connection_info: this is a Python repr'],
  ['+-------+---------+\n| Field | hunter2 |', '-f json'],
  [JSON.stringify({ attachment: { ...attachment, connection_info: null } }), 'connection_info is empty'],
  [JSON.stringify({ 'Volume ID': VOLUME, Properties: {} }), 'Properties is empty'],
  [JSON.stringify([{ ID: '1', 'Volume ID': VOLUME }]), 'it has no connection_info'],
])('%s is named for what it is, and not quoted', (text, message) => {
  expect(() => parseConnectionInfoFile(text, 'file')).toThrow(message);
  expect(() => parseConnectionInfoFile(text, 'file')).not.toThrow('hunter2');
});
