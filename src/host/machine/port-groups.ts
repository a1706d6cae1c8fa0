// The reply to REPORT TARGET PORT GROUPS: a length, then each group's header followed by its ports.
const LENGTH_BYTES = 4;
/** The last byte is the number of ports. */
const GROUP_BYTES = 8;
/** The last two bytes are the port's relative number. */
const PORT_BYTES = 4;

/** Undefined if the reply names no port, or is cut short: a part of the list proves nothing. */
export function portsInGroups(reply: Buffer): number[] | undefined {
  const end = LENGTH_BYTES + reply.readUInt32BE(0);
  if (end > reply.length) return undefined;
  const ports: number[] = [];
  let at = LENGTH_BYTES;
  while (at + GROUP_BYTES <= end) {
    const groupEnd = at + GROUP_BYTES + PORT_BYTES * reply.readUInt8(at + GROUP_BYTES - 1);
    if (groupEnd > end) return undefined;
    for (at += GROUP_BYTES; at < groupEnd; at += PORT_BYTES) ports.push(reply.readUInt16BE(at + 2));
  }
  return ports.length > 0 ? ports : undefined;
}
