// Reads the guest's state with none of the product's code.
import { basename } from 'node:path';
import ipaddr from 'ipaddr.js';
import type { Observation, Observer } from '../../host/scenarios/rig.ts';
import type { Guest } from './guest.ts';

/** `udevadm monitor`'s log. */
export const UEVENTS = '/run/lab-uevents';

const SNAPSHOT = `cd /sys; shopt -s nullglob
  grep -sH '' /dev/null block/sd*/device/{wwid,state} block/dm-*/dm/{name,uuid,suspended} \\
    class/iscsi_session/*/targetname class/iscsi_connection/*/persistent_{address,port} || true
  printf '%s:\\n' block/{dm-,md}*/slaves/* /{etc,var/lib}/iscsi/nodes/*/*`;

const portalOf = (host: string, port: string) =>
  host.includes(':') ? `[${ipaddr.parse(host).toString()}]:${port}` : `${host}:${port}`;

function parse(snapshot: string): Observation {
  // Paths have colons too, but none in their last part, save for node records.
  const lines = snapshot.split('\n');
  const files = new Map(
    lines.flatMap((line) => {
      const [, path, value] = /^(block\/[^:]+|class\/.*?\/[a-z_]+):(.*)$/.exec(line) ?? [];
      return path ? [[path, value.trim()] as const] : [];
    }),
  );
  const read = (path: string) => files.get(path) ?? '';
  const names = (pattern: RegExp) => [...files.keys()].flatMap((path) => pattern.exec(path)?.[1] ?? []);

  const sessions = names(/^class\/iscsi_session\/(\w+)\/targetname$/).map((name) => {
    const connection = `class/iscsi_connection/${name.replace('session', 'connection')}:0`;
    return {
      name,
      iqn: read(`class/iscsi_session/${name}/targetname`),
      portal: portalOf(read(`${connection}/persistent_address`), read(`${connection}/persistent_port`)),
    };
  });

  return {
    sessions,
    disks: names(/^block\/(sd\w+)\/device\/state$/).map((name) => ({
      name,
      wwid: read(`block/${name}/device/wwid`).replace('naa.', '3'),
      state: read(`block/${name}/device/state`),
    })),
    maps: names(/^block\/(dm-\d+)\/dm\/uuid$/).map((name) => ({
      name,
      alias: read(`block/${name}/dm/name`),
      uuid: read(`block/${name}/dm/uuid`),
      slaves: names(new RegExp(`^block/${name}/slaves/(.+)`)),
      suspended: read(`block/${name}/dm/suspended`) === '1',
    })),
    arrays: [...new Set(names(/^block\/(md\d+)\/slaves\//))].map((name) => ({
      name,
      slaves: names(new RegExp(`^block/${name}/slaves/(.+)`)),
    })),
    nodeRecords: lines.flatMap((line) => {
      const [, iqn, host, port] = /\/iscsi\/nodes\/(.+)\/([^,]+),(\d+)/.exec(line) ?? [];
      return iqn ? [{ iqn, portal: portalOf(host, port) }] : [];
    }),
  };
}

/** Callers that arrive while one read is under way share the next, so nobody gets an answer older than the question. */
function shared<T>(read: () => Promise<T>) {
  let current: Promise<unknown> = Promise.resolve();
  let next: Promise<T> | undefined;
  return () => {
    next ??= current.then(() => {
      next = undefined;
      const reading = read();
      current = reading.catch(() => undefined);
      return reading;
    });
    return next;
  };
}

export function guestObserver({ sh }: Guest) {
  const observer: Observer = {
    observe: shared(async () => parse(await sh(SNAPSHOT))),

    daemonPaths: shared(async () => {
      const listing = await sh(`until multipathd show paths raw format '%d %w' > /run/lab-paths &&
        ! grep -q timeout /run/lab-paths; do sleep 0.2; done; cat /run/lab-paths`);
      return [...listing.matchAll(/^(sd\w+) (\w+)/gm)].map(([, name, wwid]) => ({ name, wwid }));
    }),

    async stuckTasks() {
      const listing = await sh('ps -eLo state=,comm=');
      return [...listing.matchAll(/^D +(.+)$/gm)].map(([, command]) => command);
    },

    removals: shared(async () => {
      // The monitor sees events in order, so once it has logged this one it has logged all before it.
      const log = await sh(`marks() { grep -c '^KERNEL.*mem/null' ${UEVENTS} || true; }
        before=$(marks)
        echo change > /sys/devices/virtual/mem/null/uevent
        until [ $(marks) -gt $before ]; do sleep 0.1; done
        grep -E '^KERNEL.* remove .*\\((block|iscsi_session)\\)' ${UEVENTS} || true`);
      return [...log.matchAll(/remove +(\S+)/g)].map(([, path]) => basename(path));
    }),
  };

  async function start() {
    await sh(`systemctl is-active lab-uevents || systemd-run --unit lab-uevents -p StandardOutput=file:${UEVENTS} \\
        stdbuf -oL udevadm monitor --kernel --udev -s block -s iscsi_session -s mem
      until grep -sq KERNEL ${UEVENTS}; do sleep 0.1; done`);
  }

  return { observer, start };
}
