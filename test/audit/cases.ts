// One of each finding, repaired by the commands that the audit prints. It runs on the simulated and the real services.
import { randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import { FINDING_KINDS } from '../../src/contract/audit.ts';
import { DEFAULT_GROUP } from '../../src/sim/unisphere/array.ts';
import type { Rig } from '../support/cloud-rig.ts';
import { CHAP_SECRET, clientsOf } from '../support/world.ts';
import { auditRig, HOUR } from './rig.ts';

/** `script` is the `openstack` command. `after` plays the cloud's part, if the script does not reach one. */
type Client = () => Promise<{ script: string; after?: () => Promise<void> }>;

export function everyKindCase(current: () => Rig, openstackClient: Client) {
  test('every kind is found, nothing is changed, and after the printed commands nothing is found', async () => {
    const rig = current();
    const { world, array, kernel } = rig;
    const { attached, connect, isOnHost, audit, shell } = auditRig(rig);
    const { cinder, nova } = clientsOf(world);
    // The rig's own disk has this array's WWN.
    array.addVolume({ device: '00FFF', groups: [] });

    const healthy = await attached(await world.addServer('active', 'compute-1'));
    const deleted = await world.addServer('active', 'compute-1');
    const ofDeleted = await attached(deleted);
    await world.deleteServer(deleted);
    const ofArchived = await attached(randomUUID());
    const rebooted = await world.addServer('active', 'compute-1');
    const lost = await attached(rebooted, { onHost: false });
    const [exported, source, missing, undeleted, extending] = await Promise.all(
      Array.from({ length: 5 }, () => world.addVolume()),
    );
    array.mask(exported.device);
    connect(exported.device);
    array.addSnapshot(source.device, { takenAt: Date.now() - 3 * HOUR });
    const fresh = array.addSnapshot(source.device);
    array.erase(missing.device);
    await world.setStatus(undeleted.volumeId, 'error_deleting', Date.now());
    await world.setStatus(extending.volumeId, 'extending', Date.now() - 2 * HOUR);
    const forgottenId = randomUUID();
    const forgotten = array.addVolume({ volumeId: forgottenId, gigabytes: 250 });
    array.mask(forgotten);

    const state = () => ({ array: array.frozen(), disks: [...kernel.disks.keys()] });
    const before = state();
    const report = await audit();
    expect(state()).toEqual(before);
    expect(report).toMatchObject({ exitCode: 3, clean: false, unaudited: [], omitted: 0 });
    expect(JSON.stringify(report)).not.toContain(CHAP_SECRET);
    const found = report.findings.map(({ kind, volumeId, certain, gigabytes }) => [kind, volumeId, certain, gigabytes]);
    expect(found.toSorted()).toEqual(
      [
        ['stale-attachment', ofDeleted.volumeId, true, 10],
        ['stale-attachment', ofArchived.volumeId, false, 10],
        ['stray-host-device', exported.volumeId, true, 10],
        ['missing-host-device', lost.volumeId, true, 10],
        ['stale-export', exported.volumeId, true, 10],
        ['stale-export', forgottenId, false, 250],
        ['stale-snapshot', source.volumeId, true, 10],
        ['stuck-volume', undeleted.volumeId, true, 10],
        ['stuck-volume', extending.volumeId, true, 10],
        ['missing-device', missing.volumeId, true, 10],
        ['unknown-device', forgottenId, false, 250],
      ].toSorted(),
    );
    expect(report.totals.map(({ kind }) => kind)).toEqual(FINDING_KINDS);

    const { script, after } = await openstackClient();
    for (const { repair } of report.findings) {
      const { exitCode, all } = await shell(repair, script);
      expect(exitCode, `${repair}\n${all}`).toBe(0);
      await after?.();
    }
    // No nova-compute runs here, and it is what would connect the volume in a hard reboot.
    expect((await nova.actions(rebooted))[0].action).toBe('reboot');
    connect(lost.device);

    expect(await audit()).toMatchObject({ exitCode: 0, clean: true, findings: [] });
    const stateOf = async ({ volumeId, device }) => [
      (await cinder.volume(volumeId))?.status,
      array.volumes.has(device) && (array.isMasked(device) ? 'exported' : array.groupsOf(device)[0]?.name),
      isOnHost(device),
    ];
    for (const kept of [ofDeleted, ofArchived, exported, extending]) {
      expect(await stateOf(kept)).toEqual(['available', DEFAULT_GROUP, false]);
    }
    for (const gone of [missing, undeleted, { volumeId: forgottenId, device: forgotten }]) {
      expect(await stateOf(gone)).toEqual([undefined, false, false]);
    }
    expect(await stateOf(healthy)).toEqual(['in-use', 'exported', true]);
    expect(array.snapshotsOf(source.device)).toEqual([fresh]);
  });
}
