// Which iscsiadm is used. test/e2e/container has the same layouts with real containers.
import { expect, test } from 'vitest';
import { iscsi } from '../../src/doctor/iscsi.ts';
import { findIscsid, nodeDatabases } from '../../src/host/machine/iscsid.ts';
import { type FileTree, filesOf } from '../../src/sim/host/files.ts';
import { ON_THE_HOST, processFiles } from '../support/process-files.ts';

const SESSION = { '/sys/class/iscsi_session/session1/state': 'LOGGED_IN' };
const FIBRE_CHANNEL = { '/sys/class/fc_host/host1/port_name': '0x1' };
const IN_A_CONTAINER = { ...processFiles('self', 'node', { mounts: { '/': '0:70 /' } }), '/usr/bin/nsenter': '' };
const SOCKET = {
  '/proc/net/unix': '00000000: 00000002 00000000 00010000 0001 01  4711 @ISCSIADM_ABSTRACT_NAMESPACE\n',
};

const openIscsi = (root: string, database = '/var/lib/iscsi') => ({
  [`${root}/usr/sbin/iscsiadm`]: `\0/etc/iscsi/iscsid.conf\0${database}/nodes\0`,
  [`${root}/etc/iscsi/iscsid.conf`]: 'node.session.scan = manual\n',
});
const hostWith = (...trees: FileTree[]) => filesOf(Object.assign({}, ON_THE_HOST, ...trees));
const said = (files, nova?: string) => iscsi(files, nova).map(({ state, message }) => `${state}: ${message}`);

function kolla(database: string, volumes: Record<string, string> = {}) {
  const shared = { '/etc/iscsi': '8:1 /volumes/iscsi_info', ...volumes };
  return hostWith(
    SESSION,
    IN_A_CONTAINER,
    openIscsi('/proc/1/root'),
    openIscsi('/proc/50/root', database),
    processFiles(50, 'iscsid', { mounts: { '/': '0:50 /', ...shared } }),
    processFiles(60, 'nova-compute', { mounts: { '/': '0:60 /', ...shared } }),
  );
}

test.for([
  ["another user's process", { uids: '162\t162\t162\t162' }],
  ['a set-uid program that another user started', { uids: '162\t0\t0\t0' }],
  ['sudo, started through a link', { exe: '/usr/bin/sudo' }],
  ['root in an unprivileged container', { capabilities: '00000000a80425fb' }],
  ['root in a user namespace', { 'ns/user': 'user:[2]' }],
  ['a process on another network', { 'ns/net': 'net:[2]' }],
] as const)('%s is not taken for iscsid, whatever its name', ([, changes]) => {
  const impostor = processFiles(40, 'iscsid', changes);
  expect(findIscsid(hostWith(impostor))).toEqual({ state: 'stopped' });
  expect(findIscsid(hostWith(impostor, processFiles(50, 'iscsid')))).toEqual({ state: 'running', pid: '50' });
});

test("iscsid's socket counts only if systemd holds it", () => {
  expect(findIscsid(hostWith(SOCKET, { '/proc/40/fd/3': 'socket:[4711]' }))).toEqual({ state: 'stopped' });
  expect(findIscsid(hostWith(SOCKET, { '/proc/1/fd/3': 'socket:[4711]' }))).toEqual({ state: 'on-demand' });
});

test("a sandboxed iscsid's iscsiadm is run outside its sandbox", () => {
  const sandboxed = processFiles(50, 'iscsid', { mounts: { '/': '8:1 /', '/usr': '8:1 /usr', '/etc': '8:1 /etc' } });
  const host = [SESSION, sandboxed, openIscsi('/proc/1/root')];
  expect(said(hostWith(...host, openIscsi('')))).toEqual(['ok: logouts use /usr/sbin/iscsiadm beside iscsid']);
  expect(said(hostWith(...host, IN_A_CONTAINER))).toEqual([
    'ok: logouts use /usr/sbin/iscsiadm on the host, beside iscsid',
  ]);
});

test("under Kolla, iscsid's container has the iscsiadm, and must have Nova's node records", () => {
  const used = 'ok: logouts use /usr/sbin/iscsiadm in the container of iscsid (pid 50)';
  expect(said(kolla('/etc/iscsi'), '60')).toEqual([used]);
  expect(said(kolla('/var/lib/iscsi', { '/var/lib/iscsi': '8:1 /volumes/iscsi_nodes' }), '60')).toEqual([used]);
  expect(said(kolla('/var/lib/iscsi'), '60')).toEqual([used, expect.stringMatching(/^fail: .*never deleted/)]);
  expect(nodeDatabases(kolla('/var/lib/iscsi'))).toContain('/proc/50/root/var/lib/iscsi/nodes');
});

test('a host with only Fibre Channel gets no warning, with open-iscsi or without', () => {
  const unused = ['skipped: it is not in use'];
  expect(said(hostWith(FIBRE_CHANNEL))).toEqual(unused);
  expect(said(hostWith(FIBRE_CHANNEL, processFiles(50, 'iscsid'), { '/usr/sbin/iscsiadm': '' }))).toEqual(unused);
});

test('sessions with no iscsid, an iscsid with no iscsiadm, and one that has been replaced are named', () => {
  expect(said(hostWith(SESSION))).toEqual([expect.stringMatching(/^fail: .*no iscsid is running/)]);
  expect(said(hostWith(processFiles(50, 'iscsid')))).toEqual(['fail: there is no iscsiadm beside iscsid']);
  const replaced = processFiles(50, 'iscsid', { exe: '/usr/sbin/iscsid (deleted)' });
  expect(said(hostWith(replaced, openIscsi('')))[1]).toMatch(/^warn: open-iscsi was upgraded/);
});
