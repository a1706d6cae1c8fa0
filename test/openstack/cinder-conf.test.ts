import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { readBackends, readCinderConf } from '../../src/openstack/cinder-conf.ts';
import { parseProviderLocation, parseSnapshotLocation } from '../../src/openstack/provider-location.ts';

const SAMPLE = readFileSync(new URL('cinder.conf', import.meta.url), 'utf8');
const FC_DRIVER = 'cinder.volume.drivers.dell_emc.powermax.fc.PowerMaxFCDriver';
const dir = mkdtempSync(join(tmpdir(), 'unmoor-'));
afterAll(() => rmSync(dir, { recursive: true }));

function read(text: string) {
  writeFileSync(join(dir, 'cinder.conf'), text);
  return readBackends(join(dir, 'cinder.conf'));
}

describe('cinder.conf', () => {
  const shared = { login: 'smc', caPath: '/srv/cinder/unisphere.pem' };

  test('gives the enabled VMAX and PowerMax backends', () => {
    expect(read(SAMPLE)).toEqual([
      {
        name: 'PMAX-iscsi',
        driver: FC_DRIVER,
        serial: '000197800123',
        symforce: false,
        primary: { ...shared, host: '192.0.2.10', port: 9443, password: 'p#ss;w=rd: # not a comment' },
        backups: [
          { host: '192.0.2.11', port: 8443, login: 'backup', password: 'b:ck#$up' },
          { host: '2001:db8::12', port: 8443, login: '192.0.2.10', password: 'x', caPath: '/etc/ssl/u4p' },
        ],
      },
      {
        name: 'pmax_fc',
        driver: FC_DRIVER,
        serial: '000197800456',
        symforce: true,
        primary: { ...shared, host: 'unisphere.example.org', port: 8443, password: "  it's $5 or $6, 100$ " },
        backups: [],
      },
      {
        name: 'vmax',
        driver: 'cinder.volume.drivers.dell_emc.vmax.iscsi.VMAXISCSIDriver',
        serial: '000196800789',
        symforce: false,
        primary: { ...shared, host: 'unisphere.example.org', port: 8444, password: 'shared' },
        backups: [],
      },
    ]);
  });

  test('reads the same with a BOM, CRLF and trailing spaces', () => {
    expect(read(`\uFEFF${SAMPLE.replaceAll('\n', ' \t\r\n')}`)).toEqual(read(SAMPLE));
  });

  test.for([
    ['san_password = top$secret', /\[vmax\] san_password: a \$ names an option that is not set/],
    ['san_password = $san_password secret', /circle/],
    ['san_ip = https://secret/', /\[vmax\]: san_ip: must be a host name/],
    ['san_login =', /san_login: must be set/],
    ['vmax_array = 0789', /must be a serial of 12 digits/],
    ['u4p_failover_target = san_ip:192.0.2.1,san_password:top,secret', /u4p_failover_target: must be key:value/],
  ] as const)('names the fault in "%s", but no value, and keeps the other backends', ([line, fault]) => {
    expect(read(SAMPLE + line).map(({ name }) => name)).toEqual(['PMAX-iscsi', 'pmax_fc']);
    const { faults } = readCinderConf(join(dir, 'cinder.conf'));
    expect(faults).toMatchObject([{ name: 'vmax', message: expect.stringMatching(fault) }]);
    expect(JSON.stringify(faults)).not.toContain('secret');
    expect(() => read(`${SAMPLE}${line}\n[DEFAULT]\nenabled_backends = vmax`)).toThrow(fault);
  });

  test('a line that Cinder cannot parse is named by its number', () => {
    expect(() => read(`${SAMPLE}san_password secret`)).toThrow(/line \d+: expected "option = value"$/);
  });
});

describe('provider_location', () => {
  test.for([
    "{'array': '000197800123', 'device_id': '0012A'}",
    "{u'device_id': u'0012a', u'array': u'000197800123', u'size': 3, u'x': None}",
    '{"array":"000197800123","device_id":"0012A"}',
    `{'array': '000197800123', 'device_id': '0012A', 'note': "'device_id': '00BAD'"}`,
    "{'classname': u'Symm_StorageVolume', 'keybindings': {'DeviceID': u'0012A', 'SystemName': u'SYMMETRIX+000197800123'}, 'version': '2.5.0'}",
    "{'keybindings': {'SystemName': u'SYMMETRIX-+-000197800123', 'DeviceID': u'012A'}}",
  ])('%s', (literal) => {
    expect(parseProviderLocation(literal)).toEqual({ array: '000197800123', device: '0012A' });
  });

  test.for([
    '',
    'None',
    "{'array': '000197800123'}",
    "{'device_id': None, 'array': '000197800123'}",
    "{'device_id': '0012A-0012F'}",
    "{'device_id': '001' + '2A'}",
    "{'device_id': __import__('os').getcwd()}",
    `{'device_id': '0012A', 'pad': '${'x'.repeat(5000)}'}`,
  ])('refuses form %#', (literal) => {
    expect(() => parseProviderLocation(literal)).toThrow('provider_location');
  });

  test('of a snapshot', () => {
    const location = parseSnapshotLocation("{'snap_name': 'OS-1a2b3c4d5e6f7a8', 'source_id': u'0012A'}");
    expect(location).toEqual({ source: '0012A', snapshotName: 'OS-1a2b3c4d5e6f7a8' });
  });
});
