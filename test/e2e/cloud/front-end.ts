// The array's front end: the first guest's LIO target, which exports what the simulator's masking views say.
import pLimit from 'p-limit';
import { FC_PORT_GROUP } from '../../../src/sim/unisphere/ports.ts';
import type { Unisphere } from '../../../src/sim/unisphere/server.ts';
import { linkFcByPath } from '../lab/fc-by-path.ts';
import { LIO } from '../lab/lio.ts';
import { COUNTER_OFFSET } from './boot-disk.ts';
import type { ComputeHost } from './compute-host.ts';

const STORE = '/srv/array';
/** A gigabyte would take minutes to copy under emulation. Neither Nova nor Cinder checks a disk's size. */
const VOLUME_BYTES = 32 << 20;
const ALUA_STANDBY = 2;

const ISCSI_PORTS = [1, 2].map((port) => ({
  iqn: `iqn.1992-04.com.emc:600009700bca30c01b9c01200000000${port}`,
  ip: `10.0.9.10${port}`,
}));

const withColons = (wwpn: string) => wwpn.match(/../g).join(':');

/** Every volume starts as a copy of `content`, unless it is left blank. */
export async function startFrontEnd({ guest, rig }: ComputeHost, unisphere: Unisphere, content: Uint8Array) {
  const { array } = unisphere;
  array.setIscsiPorts(ISCSI_PORTS);
  const iscsiGroups = ISCSI_PORTS.map(({ iqn }) => `${LIO}/iscsi/${iqn}/tpgt_1`);
  const portals = ISCSI_PORTS.map(
    ({ ip }, at) => `ip address add ${ip}/24 dev eth1; mkdir -p ${iscsiGroups[at]}/np/${ip}:3260
      echo 0 > ${iscsiGroups[at]}/attrib/authentication; echo 1 > ${iscsiGroups[at]}/enable`,
  );
  await guest.sh(`install -D /dev/stdin ${STORE}/content\n${portals.join('\n')}`, content);

  const fcGroups: string[] = [];
  const backstore = (device: string) => `${LIO}/core/fileio_1/${device}`;
  const filled = new Set<string>();
  const blank = new Set<string>();
  const withheld = new Set<string>();
  const onStandby = new Set<string>();
  const beforeUnmap = new Map<string, () => Promise<unknown>>();
  /** The directories of the LUNs that initiators see, and their devices. */
  let mapped = new Map<string, string>();

  // A new volume often has a deleted one's id, and so its backstore.
  array.events.on('created', (device) => {
    for (const set of [filled, blank, withheld, onStandby]) set.delete(device);
  });

  /** LIO builds the NAA name from the company's id and the serial number. */
  function backstoreScript(device: string) {
    if (filled.has(device)) return '';
    filled.add(device);
    const wwn = array.wwn(device).toLowerCase();
    const source = blank.has(device) ? '/dev/null' : `${STORE}/content`;
    return `cp ${source} ${STORE}/${device}; truncate -s ${VOLUME_BYTES} ${STORE}/${device}
      [ -e ${backstore(device)} ] || (
        mkdir -p ${backstore(device)}; cd ${backstore(device)}
        echo fd_dev_name=${STORE}/${device},fd_dev_size=${VOLUME_BYTES} > control; echo 1 > enable
        echo 0x${wwn.slice(1, 7)} > wwn/company_id; echo ${wwn.slice(7)} > wwn/vpd_unit_serial
      )
      cd ${backstore(device)}/alua/default_tg_pt_gp
      echo 1 > alua_access_type; echo ${onStandby.has(device) ? ALUA_STANDBY : 0} > alua_access_state`;
  }

  function mapScript(dir: string, device: string) {
    const portLun = `${dir.split('/acls/')[0]}/lun/lun_${Number.parseInt(device, 16)}`;
    return `${backstoreScript(device)}
      [ -e ${portLun} ] || { mkdir ${portLun}; ln -s ${backstore(device)} ${portLun}/volume; }
      mkdir -p ${dir}; ln -s ${portLun} ${dir}/volume`;
  }

  const lunDirs = ({ initiator, lun }: { initiator: string; lun: number }) =>
    initiator.startsWith('iqn.')
      ? iscsiGroups.map((group) => `${group}/acls/${initiator}/lun_${lun}`)
      : fcGroups.map((group) => `${group}/acls/${withColons(initiator)}/lun_${lun}`);

  const oneAtATime = pLimit(1);
  const follow = () =>
    oneAtATime(async () => {
      const exports = array.exports().filter(({ device }) => !withheld.has(device));
      const wanted = new Map(exports.flatMap((each) => lunDirs(each).map((dir) => [dir, each.device] as const)));
      const stale = [...mapped].filter(([dir, device]) => wanted.get(dir) !== device);
      const missing = [...wanted].filter(([dir, device]) => mapped.get(dir) !== device);
      for (const [, device] of stale) {
        await beforeUnmap.get(device)?.();
        beforeUnmap.delete(device);
      }
      const script = [
        ...stale.map(([dir]) => `rm ${dir}/volume; rmdir ${dir}`),
        ...missing.map(([dir, device]) => mapScript(dir, device)),
      ];
      if (script.length > 0) await guest.sh(script.join('\n'));
      mapped = wanted;
    });

  // Unisphere answers only once the ports agree with it.
  unisphere.intercept(/^(PUT|POST|DELETE) /, async (_, proceed) => {
    const reply = await proceed();
    await follow();
    return reply;
  });

  return {
    async addFibreChannel() {
      await linkFcByPath(guest);
      const wwpns = (await rig.fcTarget()).map(({ wwpn }) => wwpn);
      fcGroups.push(...wwpns.map((wwpn) => `${LIO}/fc/${withColons(wwpn)}/tpgt_1`));
      for (const [at, port] of array.portGroup(FC_PORT_GROUP).entries()) port.identifier = wwpns[at];
    },
    /** A device that has yet to be exported will hold only zeros. */
    leaveBlank: (device: string) => void blank.add(device),
    /** From now on, the ports do not show this device, whatever the masking views say. */
    withhold: (device: string) => void withheld.add(device),
    /** A device that has yet to be exported will answer inquiries, and refuse reads. */
    putOnStandby: (device: string) => void onStandby.add(device),
    /** The action runs once, when the device's host has let it go and the ports still show it. */
    beforeUnmap: (device: string, action: () => Promise<unknown>) => void beforeUnmap.set(device, action),
    /** How often a server has booted from this device, as the server itself wrote there. */
    boots: async (device: string) => Number(await guest.sh(`od -An -tu2 -j${COUNTER_OFFSET} -N2 ${STORE}/${device}`)),
  };
}
