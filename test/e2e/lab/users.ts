// Whatever can keep a device of the guest busy.
import { randomBytes } from 'node:crypto';
import { createInterface } from 'node:readline';
import type { Users } from '../../host/scenarios/rig.ts';
import type { Guest } from './guest.ts';
import { TEXT_OFFSET } from './lio.ts';

export const USER = '/usr/bin/python3 -IS /opt/lab/user.py';

const unique = (prefix: string) => `${prefix}${randomBytes(4).toString('hex')}`;

/** Starts a script that prints a line when it is ready, answers each line with a line, and ends with its input. */
export async function converse(guest: Guest, script: string) {
  const child = guest.spawn(`set -e; ${script}`);
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  async function answer() {
    const { value, done } = await lines.next();
    if (done) throw new Error(`in the guest, ${script} ended:\n${(await child).stderr}`);
    return value;
  }
  return {
    greeting: await answer(),
    ask(line: string) {
      child.stdin.write(`${line}\n`);
      return answer();
    },
    async release() {
      child.stdin.end();
      await child;
    },
  };
}

export function guestUsers(guest: Guest): Users {
  const { sh } = guest;
  const kernelName = (alias: string) => `printf dm-%d $(dmsetup info -c --noheadings -o minor ${alias})`;
  const undoneBy = (script: string) => ({ release: async () => void (await sh(script)) });

  return {
    async open(device, { contained = false } = {}) {
      const privately = `mount -t tmpfs none /dev; mknod /dev/disk b $(tr : " " < /sys/class/block/${device}/dev)`;
      const { greeting, ask, release } = await converse(
        guest,
        contained
          ? `exec unshare --mount --pid --fork sh -ec '${privately}; exec ${USER} open /dev/disk ${TEXT_OFFSET}'`
          : `exec ${USER} open /dev/${device} ${TEXT_OFFSET}`,
      );
      return {
        pid: Number(greeting),
        command: 'qemu-kvm',
        write: async (text) => void (await ask(`write ${text}`)),
        fsync: () => ask('fsync'),
        read: () => ask('read'),
        release,
      };
    },

    probeRepeatedly: (map) =>
      converse(
        guest,
        `alias=$(< /sys/block/${map}/dm/name); echo probing
        until read -t 0; do blkid -p /dev/mapper/$alias >&2 || true; done`,
      ),

    probeOnce: (map) =>
      converse(
        guest,
        `blkid -p /dev/${map} >&2 &
        until grep -q '^State:.D' /proc/$!/status && ls -l /proc/$!/fd | grep -q /dev/${map}; do kill -0 $!; sleep 0.1; done
        echo stuck; wait`,
      ),

    async declareMount(mountPoint, where) {
      if (where === 'fstab') {
        await sh(`flock /run/lab-fstab sh -c "echo 'LABEL=data ${mountPoint} ext2 noauto 0 0' >> /etc/fstab"`);
        return undoneBy(`flock /run/lab-fstab sed -i '\\| ${mountPoint} |d' /etc/fstab`);
      }
      const unit = `/etc/systemd/system/${mountPoint.slice(1).replaceAll('/', '-')}.mount`;
      await guest.write(unit, `[Mount]\nWhat=LABEL=data\nWhere=${mountPoint}\n`);
      return undoneBy(`rm ${unit}`);
    },

    async assembleArray(devices) {
      const node = `/dev/md/${unique('guest')}`;
      const paths = devices.map((device) => `/dev/${device}`).join(' ');
      const name = await sh(`mdadm --create ${node} --quiet --run --force --assume-clean --metadata=1.2 --level=1 \\
          --raid-devices=${devices.length} ${paths} >&2
        until [ -e ${node} ]; do sleep 0.1; done; basename $(readlink ${node})`);
      return { name, ...undoneBy(`for try in 1 2 3; do [ ! -e ${node} ] || mdadm --stop ${node} || sleep 1; done`) };
    },

    async mount(device, { contained = false, mountPoint = unique('/mnt/data') } = {}) {
      const mount = `mount /dev/${device} ${mountPoint}`;
      await sh(`mkfs.ext2 -q -F /dev/${device} 4M; mkdir -p ${mountPoint}; ${contained ? '' : mount}`);
      if (!contained) return { mountPoint, ...undoneBy(`! mountpoint -q ${mountPoint} || umount ${mountPoint}`) };
      const { release } = await converse(guest, `exec unshare --mount sh -ec '${mount}; echo mounted; exec cat'`);
      return { mountPoint, release };
    },

    async swapOn(device) {
      await sh(`mkswap -q /dev/${device}; swapon /dev/${device}`);
      return undoneBy(`swapoff /dev/${device}`);
    },

    partition: (device) =>
      sh(`echo , | sfdisk -q --no-reread --no-tell-kernel /dev/${device}
        if [ -e /sys/block/${device}/dm ]; then
          alias=$(< /sys/block/${device}/dm/name)
          # udev runs kpartx too, and either may win.
          until [ -e /dev/mapper/$alias-part1 ]; do kpartx -a -p -part /dev/mapper/$alias || sleep 0.2; done
          ${kernelName('$alias-part1')}
        else
          until [ -e /dev/${device}1 ]; do partx -a /dev/${device} || sleep 0.2; done
          echo ${device}1
        fi`),

    encrypt(device) {
      const alias = unique('crypt-');
      return sh(`echo secret | cryptsetup luksFormat -q --type luks1 --pbkdf-force-iterations 1000 /dev/${device}
        echo secret | cryptsetup open /dev/${device} ${alias}
        ${kernelName(alias)}`);
    },

    activateLvm(devices) {
      const group = unique('guest');
      const paths = devices.map((device) => `/dev/${device}`);
      // Left to itself LVM reads every device, and would hang on another scenario's dead one.
      const only = `--devices ${paths.join()}`;
      return sh(`vgcreate ${only} --setautoactivation n ${group} ${paths.join(' ')} >&2
        lvcreate ${only} --zero n --extents 100%FREE --name root ${group} >&2
        ${kernelName(`${group}-root`)}`);
    },

    async defineDomain(name, xml, state) {
      const [defined, running] = [`/etc/libvirt/qemu/${name}.xml`, `/run/libvirt/qemu/${name}.xml`];
      await guest.write(defined, xml);
      if (state === 'running') await guest.write(running, `<domstatus state="running">${xml}</domstatus>`);
      return undoneBy(`rm -f ${defined} ${running}`);
    },
  };
}
