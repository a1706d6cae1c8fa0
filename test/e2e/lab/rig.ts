// The rig on a real kernel.
import { join } from 'node:path';
import { execa } from 'execa';
import type { IscsiPort, Rig } from '../../host/scenarios/rig.ts';
import { isMapOf } from '../../host/scenarios/volumes.ts';
import type { Guest } from './guest.ts';
import { PROJECT } from './image.ts';
import { guestInitiator } from './initiator.ts';
import { lioArray } from './lio.ts';
import { guestObserver } from './observer.ts';
import { guestUsers } from './users.ts';

export type LabRig = Awaited<ReturnType<typeof labRig>>;

export async function labRig(guest: Guest) {
  const { stdout: tools } = await execa({ encoding: 'buffer' })`tar -c -C ${join(PROJECT, 'test/e2e/lab/guest')} .`;
  await guest.sh(
    `mkdir -p /opt/lab /var/lib/iscsi; tar -x --touch -C /opt/lab
    cmp -s /opt/lab/multipath.conf /etc/multipath.conf || { cp /opt/lab/multipath.conf /etc; multipathd reconfigure; }
    cp /opt/lab/*.rules /etc/udev/rules.d; udevadm control --reload
    sync -f /etc`,
    tools,
  );
  const lio = lioArray(guest);
  const watch = guestObserver(guest);
  // With periodic writeback put off for an hour, data reaches the target only if somebody flushes it.
  const start = () =>
    Promise.all([lio.start(), watch.start(), guest.sh('sysctl vm.dirty_{writeback,expire}_centisecs=360000')]);
  await start();

  const rig: Rig = {
    ...lio.array,
    ...watch.observer,
    ...guestInitiator(guest, watch.observer),
    ...guestUsers(guest),
    async reboot() {
      // Not a whole sync: the product's files must be safe by its own doing.
      await guest.sh('find /etc/iscsi /var/lib/iscsi /etc/multipath /srv/lab -exec sync {} +');
      await guest.reboot();
      await start();
      await guest.sh('iscsiadm -m node --loginall automatic && iscsiadm -m session --rescan; udevadm settle');
    },
  };

  /** Removes what a scenario made, in whatever state it left it, so that later ones are not slowed. */
  async function discard(ports: IscsiPort[], wwids: string[]) {
    const { maps, disks, nodeRecords } = await rig.observe();
    const above = (names: string[]): typeof maps =>
      maps
        .filter(({ slaves }) => slaves.some((name) => names.includes(name)))
        .flatMap((map) => [...above([map.name]), map]);
    const own = maps.filter(({ uuid }) => wwids.some((wwid) => isMapOf(wwid, uuid)));
    const paths = disks.filter(({ wwid }) => wwids.includes(wwid)).map(({ name }) => name);
    const aliases = new Set([...above([...own.map(({ name }) => name), ...paths]), ...own].map(({ alias }) => alias));
    const iqns = new Set(nodeRecords.map(({ iqn }) => iqn).filter((iqn) => ports.some((port) => port.iqn === iqn)));
    const script = [
      ...[...aliases].map((alias) => `dmsetup remove --retry ${alias} || dmsetup remove --force ${alias}`),
      // By WWID, since the tombstone sweep may have freed a name for another scenario's disk.
      ...paths.map(
        (name) => `grep -qE '${wwids.map((wwid) => wwid.slice(1)).join('|')}' /sys/block/${name}/device/wwid &&
        echo 1 > /sys/block/${name}/device/delete`,
      ),
      ...[...iqns].map((iqn) => `iscsiadm -m node -T ${iqn} --logout; iscsiadm -m node -T ${iqn} -o delete`),
    ];
    // Deleting a node record would fail an attach by os-brick that is reading them.
    const lock = iqns.size > 0 ? await rig.holdBrickLock() : undefined;
    if (script.length > 0) await guest.spawn(script.join('\n'), { input: '' });
    await lock?.release();
    await lio.retire(ports, wwids);
  }

  return { ...rig, discard };
}
