import { closeSync, constants, openSync, write } from 'node:fs';
import type { FileHandle } from 'node:fs/promises';
import { promisify } from 'node:util';
import koffi from 'koffi';
import { codeOf } from '../../../util/errors.ts';
import { blocking } from '../libc.ts';
import type { Devices, DiskRef, Inquiry, PortList } from '../machine.ts';
import { portsInGroups } from '../port-groups.ts';
import { ioctl, restoreNode, withDevice } from './block-device.ts';
import { isAbsent, linuxFiles } from './files.ts';

const SG_IO = 0x2285;
const SG_DXFER_NONE = -1;
const SG_DXFER_FROM_DEV = -3;
const BLKFLSBUF = 0x1261;
const WRITE_AND_WAIT = 7;
const PAGE_BYTES = 1024;
const INQUIRY_PAGE_83 = [0x12, 1, 0x83, PAGE_BYTES >> 8, PAGE_BYTES & 0xff, 0];
const REPORT_TARGET_PORT_GROUPS = [0xa3, 0x0a, 0, 0, 0, 0, 0, 0, PAGE_BYTES >> 8, PAGE_BYTES & 0xff, 0, 0];
const TEST_UNIT_READY = [0, 0, 0, 0, 0, 0];
/** Sense keys. */
const NOT_READY = 2;
const ILLEGAL_REQUEST = 5;
const UNIT_ATTENTION = 6;
/** Additional sense codes, each with its qualifier. */
const LUN_NOT_SUPPORTED = 0x2500;
const PORT_UNAVAILABLE = 0x040c;
const MAX_ATTENTIONS = 4;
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

interface ScsiReply {
  good: boolean;
  senseKey: number;
  senseCode: number;
  data: Buffer;
}

async function send({ fd }: FileHandle, command: number[], replyBytes: number): Promise<ScsiReply> {
  const buffers = { cmdp: Buffer.from(command), dxferp: Buffer.alloc(PAGE_BYTES), sbp: Buffer.alloc(32) };
  const header = {
    ...buffers,
    interface_id: 'S'.charCodeAt(0),
    dxfer_direction: replyBytes > 0 ? SG_DXFER_FROM_DEV : SG_DXFER_NONE,
    cmd_len: buffers.cmdp.length,
    mx_sb_len: buffers.sbp.length,
    dxfer_len: replyBytes,
    timeout: COMMAND_TIMEOUT_MS,
    status: 0,
    host_status: 0,
  };
  const { result } = await sgIo(fd, SG_IO, header);
  const { dxferp: data, sbp: sense } = buffers;
  const descriptorFormat = (sense.readUInt8(0) & 0x7e) === 0x72;
  return {
    good: result === 0 && header.status === 0 && header.host_status === 0,
    senseKey: sense.readUInt8(descriptorFormat ? 1 : 2) & 0xf,
    senseCode: sense.readUInt16BE(descriptorFormat ? 2 : 12),
    data,
  };
}

/** Retries past unit attentions, each of which a unit reports once in place of an answer. */
async function sendPastAttentions(handle: FileHandle, command: number[], replyBytes: number): Promise<ScsiReply> {
  let reply = await send(handle, command, replyBytes);
  for (let tries = 0; reply.senseKey === UNIT_ATTENTION && tries < MAX_ATTENTIONS; tries++) {
    reply = await send(handle, command, replyBytes);
  }
  return reply;
}

async function inquirePage83(handle: FileHandle): Promise<Inquiry> {
  const { good, senseKey, senseCode, data } = await send(handle, INQUIRY_PAGE_83, PAGE_BYTES);
  if (senseKey === ILLEGAL_REQUEST && senseCode === LUN_NOT_SUPPORTED) return { kind: 'unmapped' };
  if (!good) return { kind: 'unreachable' };
  const page83 = data.toString('latin1', 0, data.readUInt16BE(2) + 4);
  // Only the unit's own "not ready" counts: another host's reservation refuses this command too.
  const test = await sendPastAttentions(handle, TEST_UNIT_READY, 0);
  const ready = test.senseKey !== NOT_READY;
  return !ready && test.senseCode === PORT_UNAVAILABLE ? { kind: 'unreachable' } : { kind: 'answered', page83, ready };
}

async function reportPortGroups(handle: FileHandle): Promise<PortList> {
  const { good, senseKey, data } = await sendPastAttentions(handle, REPORT_TARGET_PORT_GROUPS, PAGE_BYTES);
  if (!good) return { kind: senseKey === ILLEGAL_REQUEST ? 'no-list' : 'unreachable' };
  const ports = portsInGroups(data);
  return ports ? { kind: 'listed', ports } : { kind: 'no-list' };
}

/** A clean device sees no I/O. */
async function writePages(fd: number): Promise<boolean> {
  return (await syncFileRange(fd, 0, 0, WRITE_AND_WAIT)).result === 0;
}

/** The attribute is opened before `precondition` is checked, so the write can't reach a later disk with this name. */
async function writeAttribute(
  disk: DiskRef,
  attribute: string,
  value: string,
  precondition = (): boolean => true,
): Promise<boolean> {
  const device = `/sys/block/${disk.name}/device`;
  let fd: number | undefined;
  try {
    fd = openSync(`${device}/${attribute}`, constants.O_WRONLY);
    const page83 = linuxFiles.read(`${device}/vpd_pg83`) ?? '';
    if (page83 !== disk.page83 || linuxFiles.link(`/sys/block/${disk.name}`) !== disk.place) return true;
    if (!precondition()) return false;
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
  listPorts: async (disk) => (await withDevice(disk, 0, reportPortGroups)) ?? { kind: 'unreachable' },

  async writeBack(device, thorough) {
    const flushed = await withDevice(device, 0, async (handle) => {
      if (!thorough) return writePages(handle.fd);
      // This reaches a mounted file system but reports no error; fsync then does.
      await ioctl(handle.fd, BLKFLSBUF, null);
      return handle.sync().then(
        () => true,
        () => false,
      );
    });
    return flushed ?? false;
  },

  setDiskState: async (disk, state) => void (await writeAttribute(disk, 'state', `${state}\n`)),

  async deleteDisk(disk, { writeBack, claimed }) {
    const unheld = (): boolean => claimed || linuxFiles.list(`/sys/block/${disk.name}/holders`).length === 0;
    const remove = async (): Promise<'gone' | 'claimed'> => {
      if (!(await writeAttribute(disk, 'delete', '1', unheld))) return 'claimed';
      await restoreNode(disk.name);
      return 'gone';
    };
    try {
      const result = await withDevice(disk, claimed ? 0 : constants.O_EXCL, async ({ fd }) =>
        // multipathd keeps paths open, so a writer's close may have left dirty pages.
        writeBack && !(await writePages(fd)) ? 'unflushed' : remove(),
      );
      // An offline disk can't be opened, by a new map any more than by us.
      return result ?? (await remove());
    } catch (error) {
      if (codeOf(error) === 'EBUSY') return 'claimed';
      throw error;
    }
  },
} satisfies Partial<Devices>;
