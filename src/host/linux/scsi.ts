import { closeSync, constants, existsSync, openSync, write } from 'node:fs';
import { type FileHandle, rm } from 'node:fs/promises';
import { promisify } from 'node:util';
import koffi from 'koffi';
import { codeOf } from '../../errors.ts';
import { blocking } from '../libc.ts';
import type { Devices, DiskRef, Inquiry } from '../machine.ts';
import { ioctl, withDevice } from './block-device.ts';
import { isAbsent, linuxFiles } from './files.ts';

const SG_IO = 0x2285;
const SG_DXFER_FROM_DEV = -3;
const BLKFLSBUF = 0x1261;
const WRITE_AND_WAIT = 7;
const PAGE_BYTES = 1024;
/** The kernel's own default. A shorter limit would start error recovery, which disturbs the session's other LUNs. */
const COMMAND_TIMEOUT_MS = 30_000;

koffi.struct('sg_io_hdr', {
  interface_id: 'int',
  dxfer_direction: 'int',
  cmd_len: 'uint8',
  mx_sb_len: 'uint8',
  iovec_count: 'uint16',
  dxfer_len: 'uint32',
  dxferp: 'void *',
  cmdp: 'void *',
  sbp: 'void *',
  timeout: 'uint32',
  flags: 'uint32',
  pack_id: 'int',
  usr_ptr: 'void *',
  status: 'uint8',
  masked_status: 'uint8',
  msg_status: 'uint8',
  sb_len_wr: 'uint8',
  host_status: 'uint16',
  driver_status: 'uint16',
  resid: 'int',
  duration: 'uint32',
  info: 'uint32',
});
const sgIo = blocking<[number, number, object]>('int ioctl(int fd, unsigned long request, _Inout_ sg_io_hdr *header)');
const syncFileRange = blocking<[number, number, number, number]>(
  'int sync_file_range(int fd, int64_t offset, int64_t length, uint32_t flags)',
);

async function inquirePage83({ fd }: FileHandle): Promise<Inquiry> {
  const buffers = {
    cmdp: Buffer.from([0x12, 1, 0x83, PAGE_BYTES >> 8, PAGE_BYTES & 0xff, 0]),
    dxferp: Buffer.alloc(PAGE_BYTES),
    sbp: Buffer.alloc(32),
  };
  const header = {
    ...buffers,
    interface_id: 'S'.charCodeAt(0),
    dxfer_direction: SG_DXFER_FROM_DEV,
    cmd_len: buffers.cmdp.length,
    mx_sb_len: buffers.sbp.length,
    dxfer_len: PAGE_BYTES,
    timeout: COMMAND_TIMEOUT_MS,
    status: 0,
    host_status: 0,
  };
  if ((await sgIo(fd, SG_IO, header)) !== 0) return { kind: 'unreachable' };
  const { dxferp: page, sbp: sense } = buffers;
  const descriptorFormat = (sense.readUInt8(0) & 0x7e) === 0x72;
  const [key, code] = [sense.readUInt8(descriptorFormat ? 1 : 2) & 0xf, sense.readUInt8(descriptorFormat ? 2 : 12)];
  // ILLEGAL REQUEST, LOGICAL UNIT NOT SUPPORTED
  if (key === 5 && code === 0x25) return { kind: 'unmapped' };
  if (header.status !== 0 || header.host_status !== 0) return { kind: 'unreachable' };
  // A peripheral qualifier says that no device is behind this LUN.
  if (page.readUInt8(0) >> 5 !== 0) return { kind: 'unmapped' };
  return { kind: 'answered', page83: page.toString('latin1', 0, page.readUInt16BE(2) + 4) };
}

/** The attribute is opened before `stillRight` is checked, so the write can't reach a later disk with this name. */
async function writeAttribute(
  disk: DiskRef,
  attribute: string,
  value: string,
  stillRight = (): boolean => true,
): Promise<boolean> {
  const device = `/sys/block/${disk.name}/device`;
  let fd: number | undefined;
  try {
    fd = openSync(`${device}/${attribute}`, constants.O_WRONLY);
    if (linuxFiles.read(`${device}/vpd_pg83`) !== disk.page83) return true;
    if (!stillRight()) return false;
    await promisify(write)(fd, value);
  } catch (error) {
    if (!isAbsent(error)) throw error;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
  return true;
}

export const scsiDisks = {
  inquire: async (disk) => (await withDevice(disk, 0, inquirePage83)) ?? { kind: 'unreachable' },

  async writeBack(device) {
    const flushed = await withDevice(device, 0, async (handle) => {
      // This reaches a mounted file system but reports no error; fsync then does.
      await ioctl(handle.fd, BLKFLSBUF, null);
      return handle.sync().then(
        () => true,
        () => false,
      );
    });
    return flushed ?? false;
  },

  offlineDisk: async (disk) => void (await writeAttribute(disk, 'state', 'offline\n')),

  async deleteDisk(disk, { writeBack, claimed }) {
    const unheld = (): boolean => claimed || linuxFiles.list(`/sys/block/${disk.name}/holders`).length === 0;
    const remove = async (): Promise<'gone' | 'claimed'> =>
      (await writeAttribute(disk, 'delete', '1', unheld)) ? 'gone' : 'claimed';
    try {
      const result = await withDevice(disk, claimed ? 0 : constants.O_EXCL, async ({ fd }) =>
        // multipathd keeps paths open, so a writer's close may have left dirty pages. A clean disk sees no I/O.
        writeBack && (await syncFileRange(fd, 0, 0, WRITE_AND_WAIT)) !== 0 ? 'unflushed' : remove(),
      );
      // An offline disk can't be opened, by a new map any more than by us.
      return result ?? (await remove());
    } catch (error) {
      if (codeOf(error) === 'EBUSY') return 'claimed';
      throw error;
    }
  },

  async removeDanglingLink(path) {
    if (!existsSync(path)) await rm(path, { force: true });
  },
} satisfies Partial<Devices>;
