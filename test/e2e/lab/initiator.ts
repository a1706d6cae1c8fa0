// The guest's open-iscsi, SCSI layer and multipathd, driven as an administrator would.
import { type Address, type Initiator, type Observer, type Port, samePort } from '../../host/scenarios/rig.ts';
import type { Guest } from './guest.ts';
import { UEVENTS } from './observer.ts';
import { converse, USER } from './users.ts';

const MULTIPATH_PROGRAMS = '/usr/sbin/multipath /usr/sbin/multipathd';
/** iscsiadm exits 6 if any record is deleted while it reads them all, and 15 if its first try had logged in. */
const ISCSIADM = 'admin() { until iscsiadm "$@"; do case $? in 6) ;; 15) return 0 ;; *) return 1 ;; esac; done; }';
const DEVICE_FLAGS = '/sys/module/scsi_mod/parameters/default_dev_flags';
const BLIST_SKIP_VPD_PAGES = 1 << 26;

export function guestInitiator(guest: Guest, { observe }: Observer): Initiator {
  const run = async (script: string) => void (await guest.sh(script));

  /** The lines that scan a port's LUN, or with `-` all of them, through every session or HBA that reaches it. */
  async function scanScript(wanted: (Port & { lun: number | '-' })[]) {
    const { sessions } = await observe();
    const lines = wanted.flatMap((port) => {
      if (port.transport === 'fc') {
        return `for name in $(grep -l ${port.wwpn} /sys/class/fc_remote_ports/*/port_name); do
          rport=\${name%/*}; host=\${rport#*rport-}
          echo "0 $(< $rport/scsi_target_id) ${port.lun}" > /sys/class/scsi_host/host\${host%:*}/scan
        done`;
      }
      // The product may be logging this session out.
      return sessions
        .filter((session) => samePort(session, port))
        .map(
          ({ name }) => `for host in /sys/class/iscsi_session/${name}/device/../scsi_host/*; do
          echo '0 0 ${port.lun}' > $host/scan || true; done`,
        );
    });
    return lines.join('\n');
  }

  return {
    async login(ports, { scan = 'manual', sessionsPerPortal = 1, discovery = false } = {}) {
      const node = `admin -m node -T ${ports[0].iqn}`;
      const records = discovery
        ? [`admin -m discovery -t sendtargets -p ${ports[0].portal}`]
        : ports.map(({ portal }) => `${node} -p '${portal}' -o new`);
      await run(`${ISCSIADM}
        ${records.join('\n')}
        ${node} -o update -n node.session.scan -v ${scan} -n node.session.nr_sessions -v ${sessionsPerPortal} \\
          -n node.startup -v automatic
        ${node} --login`);
    },

    async scanLuns(addresses: Address[], wwid) {
      await run(`${wwid ? `multipath -a ${wwid}` : ''}\n${await scanScript(addresses)}`);
    },

    async scanNameless(addresses, wwid) {
      const added = await guest.sh(`${wwid ? `multipath -a ${wwid} >&2` : ''}
        before=$(ls /sys/block)
        echo ${BLIST_SKIP_VPD_PAGES} > ${DEVICE_FLAGS}
        ${await scanScript(addresses)}
        echo 0 > ${DEVICE_FLAGS}
        until [ $(ls /sys/block | grep ^sd | grep -cvxF "$before") = ${addresses.length} ]; do sleep 0.2; done
        ls /sys/block | grep ^sd | grep -vxF "$before"`);
      return added.split('\n');
    },

    async adoptPaths(wwid) {
      const disks = (await observe()).disks.filter((disk) => disk.wwid === wwid);
      await run(disks.map(({ name }) => `multipathd add path ${name} || true`).join('\n'));
    },

    rescan: async (ports) => run(await scanScript(ports.map((port) => ({ ...port, lun: '-' })))),

    // `udevadm settle` would wait for other scenarios' devices too.
    settle: (devices) =>
      run(`until awk '/block.(${devices.join('|')}) .block/ { pending += /^KERNEL/ ? 1 : -1 } END { exit pending > 0 }' ${UEVENTS}
        do sleep 0.3; done`),

    setOffline: (disk) => run(`echo offline > /sys/block/${disk}/device/state`),
    deleteDisks: (disks) => run(disks.map((disk) => `echo 1 > /sys/block/${disk}/device/delete`).join('\n')),

    removeMap: (map) =>
      run(`alias=$(< /sys/block/${map}/dm/name); uuid=$(< /sys/block/${map}/dm/uuid)
        multipath -R 10 -f $alias; rm -f /dev/disk/by-id/*\${uuid#mpath-3}`),

    suspend: (map) => run(`dmsetup suspend $(< /sys/block/${map}/dm/name)`),

    setMultipathd(state) {
      const stop = 'systemctl stop multipathd.socket multipathd';
      const scripts = {
        frozen: 'systemctl kill --signal STOP multipathd',
        stopped: stop,
        absent: `${stop}; for program in ${MULTIPATH_PROGRAMS}; do mv $program $program.absent; done`,
        running: `for program in ${MULTIPATH_PROGRAMS}; do [ -e $program ] || mv $program.absent $program; done
          systemctl kill --signal CONT multipathd || true
          systemctl reset-failed; systemctl is-active multipathd || systemctl start multipathd.socket multipathd`,
      };
      return run(scripts[state]);
    },

    async failNodeDelete(iqn) {
      const trap = `/run/lab-fail-${iqn}`;
      await run(`: > ${trap}`);
      return async () => (await guest.sh(`[ -e ${trap} ] || echo sprung`)) === 'sprung';
    },

    async addLocalDisk() {
      const name = await guest.sh(`modprobe scsi_debug dev_size_mb=8; cd /sys/bus/pseudo/drivers/scsi_debug
        until cat adapter0/host*/target*/*/block/*/../../wwid; do sleep 0.1; done`);
      return { wwid: name.replace('naa.', '3'), release: () => run('until rmmod scsi_debug; do sleep 0.5; done') };
    },

    holdBrickLock: () => converse(guest, `exec ${USER} lock /var/lib/nova/tmp/os-brick-connect_volume`),
  };
}
