// An md array that the host has assembled from a guest's disks.
import { constants } from 'node:fs';
import { codeOf } from '../../../util/errors.ts';
import { type MappingRef, MD_UUID } from '../machine.ts';
import { ioctl, withDevice } from './block-device.ts';
import { linuxFiles } from './files.ts';

const STOP_ARRAY = 0x932;

/** The kernel refuses while anybody else has the array open. */
export async function stopArray(array: MappingRef): Promise<'gone' | 'open'> {
  const dir = `/sys/block/${array.name}`;
  const isThere = (): boolean =>
    `${MD_UUID}${linuxFiles.read(`${dir}/md/uuid`)?.trim() ?? ''}` === array.uuid &&
    linuxFiles.list(`${dir}/slaves`).length > 0;
  // Opening the node of an array that has gone would make a new one.
  if (!isThere()) return 'gone';
  try {
    await withDevice(array, constants.O_EXCL, async ({ fd }) => {
      const { code } = isThere() ? await ioctl(fd, STOP_ARRAY, null) : { code: undefined };
      if (code !== undefined && code !== 'EBUSY') throw new Error(`could not stop ${array.name}: ${code}`);
    });
  } catch (error) {
    if (codeOf(error) !== 'EBUSY') throw error;
  }
  return isThere() ? 'open' : 'gone';
}
