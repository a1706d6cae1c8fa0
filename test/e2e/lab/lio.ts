// The array: the guest's own LIO target, driven through configfs. Each portal has a portal group, and so LUNs, of its own.
import { randomBytes, randomInt } from 'node:crypto';
import { mapIdOf } from '../../../src/sim/host/kernel.ts';
import { type Address, type ArraySide, type IscsiPort, type Port, portName } from '../../host/scenarios/rig.ts';
import type { Guest } from './guest.ts';

export const LIO = '/sys/kernel/config/target';
const STORE = '/srv/lab';
const VOLUME_BYTES = 32 << 20;
/** Where openers write: past any label or header. */
export const TEXT_OFFSET = 6 << 20;
/** LIO's WWIDs are this and the unit serial. */
const WWID_PREFIX = '36001405';
const ALUA_STATES = { active: 0, standby: 2, unavailable: 3 };
const EXCLUSIVE_ACCESS = 3;

const FABRIC = [1, 2].map((link) => ({
  link,
  initiator: `02:00:00:00:0${link}:01`,
  target: `02:00:00:00:0${link}:0a`,
}));
const wwpnOf = (mac: string) => `2000${mac.replaceAll(':', '')}`;
export const hostOf = ({ portal }: { portal: string }) => portal.replace(/:\d+$/, '').replace(/[[\]]/g, '');

export function lioArray({ sh }: Guest) {
  const groups = new Map<string, string>();
  const exported = new Map<string, Address[]>();
  /** configfs does not outlast a reboot, so each object keeps the script that made it. */
  const recipes = new Map<string, string>();
  const make = (key: string, script: string) => {
    recipes.set(key, script);
    return sh(script);
  };
  const backstore = (wwid: string) => `${LIO}/core/fileio_0/${wwid}`;
  /** multipath.conf tells the policies apart by product name. */
  const makeBackstore = (name: string, wwid: string, policy: string) =>
    make(
      name,
      `mkdir -p ${STORE} ${backstore(name)}; cd ${backstore(name)}; truncate -s ${VOLUME_BYTES} ${STORE}/${name}
      echo fd_dev_name=${STORE}/${name},fd_dev_size=${VOLUME_BYTES} > control; echo 1 > enable
      echo ${wwid.slice(WWID_PREFIX.length)} > wwn/vpd_unit_serial; echo ${policy} > wwn/product_id`,
    );
  /** A LUN's directory, then that of its mapping to an initiator where the fabric needs one. */
  function lunDirs(address: Address) {
    const group = groups.get(portName(address));
    const link = FABRIC.find(({ target }) => address.transport === 'fc' && wwpnOf(target) === address.wwpn);
    const acls = link ? [`${group}/acls/20:00:${link.initiator}/lun_${address.lun}`] : [];
    return [`${group}/lun/lun_${address.lun}`, ...acls];
  }
  const filter = (verb: string, ports: IscsiPort[]) =>
    sh(`nft ${verb} element ip lab cut '{ ${ports.map(hostOf).join(', ')} }'`);

  // A kept guest still has the portals of earlier runs.
  const network = randomInt(1, 255);
  let targets = 0;
  let fabric: Promise<Port[]> | undefined;

  async function buildFabric() {
    const links = FABRIC.map(({ link, initiator, target }) => {
      const group = `${LIO}/fc/20:00:${target}/tpgt_1`;
      groups.set(wwpnOf(target), group);
      // The link comes up last: a frame that meets a half-made FCoE port crashes the kernel.
      return `[ -e ${group} ] || {
        ip link add hba${link} address ${initiator} mtu 2500 type veth peer name array${link} address ${target} mtu 2500
        for end in array${link} hba${link}; do echo $end > /sys/module/libfcoe/parameters/create_vn2vn; done
        mkdir -p ${group}/acls/20:00:${initiator}
        for end in array${link} hba${link}; do ip link set $end up; done
      }`;
    });
    await sh(`modprobe -a fcoe tcm_fc veth\n${links.join('\n')}
      until [ "$(grep -l 'FCP Target' /sys/class/fc_remote_ports/*/roles | wc -l)" -ge 2 ]; do sleep 0.5; done`);
    return FABRIC.map(({ target }) => ({ transport: 'fc' as const, wwpn: wwpnOf(target) }));
  }

  const array: ArraySide = {
    async iscsiTarget({ portals = 2, ipv6 = false, sharing } = {}) {
      const n = ++targets;
      const iqn = `iqn.2020-01.test.lab:array-${randomBytes(4).toString('hex')}`;
      const hosts = Array.from({ length: portals }, (_, i) =>
        ipv6 ? `[fd00:1ab:${network}::${n}:${i + 1}]` : `127.${network}.${n % 256}.${i + 1 + 16 * (n >> 8)}`,
      );
      const ports = (sharing?.map(({ portal }) => portal) ?? hosts.map((host) => `${host}:3260`)).map((portal) => ({
        transport: 'iscsi' as const,
        portal,
        iqn,
      }));
      const scripts = ports.map((port, i) => {
        const group = `${LIO}/iscsi/${iqn}/tpgt_${i + 1}`;
        groups.set(portName(port), group);
        return `${ipv6 ? `ip address replace ${hostOf(port)}/128 dev lo nodad` : ''}
          mkdir -p '${group}/np/${port.portal}'; cd ${group}/attrib
          echo 0 > authentication; echo 1 > generate_node_acls; echo 0 > demo_mode_write_protect; echo 1 > ../enable`;
      });
      await make(iqn, scripts.join('\n'));
      return ports;
    },

    fcTarget: () => (fabric ??= buildFabric()),

    async createVolume({ policy = 'multipath', wwid: recycled } = {}) {
      const wwid = recycled ?? WWID_PREFIX + randomBytes(13).toString('hex').slice(1);
      if (recycled) await sh(`fallocate --punch-hole --length ${VOLUME_BYTES} ${STORE}/${wwid}`);
      else await makeBackstore(wwid, wwid, policy);
      if (policy === 'no-alua') await sh(`echo 0 > ${backstore(wwid)}/alua/default_tg_pt_gp/alua_access_type`);
      if (mapIdOf(wwid, policy) !== wwid) await sh(`multipath -a ${mapIdOf(wwid, policy)}`);
      return wwid;
    },

    async createTwin(wwid) {
      await makeBackstore(`${wwid}-twin`, wwid, await sh(`cat ${backstore(wwid)}/wwn/product_id`));
      return `${wwid}-twin`;
    },

    async setAccess(wwid, state) {
      // With implicit ALUA alone, the host can't make a port active again by itself.
      await sh(`cd ${backstore(wwid)}/alua/default_tg_pt_gp
        echo 1 > alua_access_type; echo ${ALUA_STATES[state]} > alua_access_state`);
    },

    async reserve(wwid, disk) {
      await sh(`mkdir -p $(< ${LIO}/dbroot)/pr; echo 1 > ${backstore(wwid)}/attrib/emulate_write_cache
        for name in $(grep -l ${wwid.slice(1)} /sys/block/sd*/device/wwid); do echo 1 > \${name%/*}/rescan; done
        until sg_turs /dev/${disk}; do :; done
        sg_persist --out --register --param-sark=1 /dev/${disk}
        sg_persist --out --reserve --param-rk=1 --prout-type=${EXCLUSIVE_ACCESS} /dev/${disk}`);
    },

    async map(wwid, addresses) {
      exported.set(wwid, addresses);
      const scripts = addresses.map(lunDirs).flatMap((dirs) => {
        return dirs.map((dir, i) => `mkdir ${dir}; ln -s ${dirs[i - 1] ?? backstore(wwid)} ${dir}/volume`);
      });
      await make(`${wwid} LUNs`, scripts.join('\n'));
    },

    async unmap(wwid, addresses = exported.get(wwid) ?? []) {
      const dirs = addresses.flatMap((address) => lunDirs(address).toReversed());
      exported.set(wwid, exported.get(wwid)?.filter((address) => !addresses.includes(address)) ?? []);
      recipes.delete(`${wwid} LUNs`);
      if (dirs.length > 0) await sh(dirs.map((dir) => `rm ${dir}/volume; rmdir ${dir}`).join('\n'));
    },

    async stored(wwid) {
      const block = await sh(`dd if=${STORE}/${wwid} bs=4096 skip=${TEXT_OFFSET / 4096} count=1 status=none`);
      return block.replaceAll('\0', '');
    },

    cut: async (ports) => void (await filter('add', ports)),
    restore: async (ports) => void (await filter('delete', ports)),
  };

  /** Brings the iSCSI target up, with all that it had before a reboot. */
  async function start() {
    await sh(`nft -f - <<END
      table ip lab {
        set cut { type ipv4_addr; }
        chain input { type filter hook input priority 0; ip daddr @cut tcp dport 3260 drop; ip saddr @cut tcp sport 3260 drop; }
      }\nEND`);
    if (recipes.size > 0) await sh('bash -e', [...recipes.values()].join('\n'));
  }

  /** Takes these ports and volumes off the array for good. */
  async function retire(ports: IscsiPort[], wwids: string[]) {
    for (const wwid of wwids) await array.unmap(wwid);
    const iqns = [...new Set(ports.map(({ iqn }) => iqn))];
    for (const key of [...iqns, ...wwids]) recipes.delete(key);
    const dirs = [
      ...ports.flatMap((port) => [`'${groups.get(portName(port))}/np/${port.portal}'`, groups.get(portName(port))]),
      ...iqns.map((iqn) => `${LIO}/iscsi/${iqn}`),
      ...wwids.map(backstore),
    ];
    if (dirs.length > 0) await sh(`rmdir ${dirs.join(' ')}`);
  }

  return { array, start, retire };
}
