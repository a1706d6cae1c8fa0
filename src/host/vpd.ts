const [T10, EUI, NAA] = [1, 2, 3];

/** Every step looks at every disk's page, and pages seldom change. */
const parsed = new Map<string, string[]>();
const MOST_PARSED = 10_000;

/** The logical unit's names in a VPD page 0x83, spelled and ranked as multipath does. */
export function wwidsOf(page83: string): string[] {
  if (parsed.size > MOST_PARSED) parsed.clear();
  const wwids = parsed.get(page83) ?? parse(page83);
  parsed.set(page83, wwids);
  return wwids;
}

function parse(page83: string): string[] {
  const page = Buffer.from(page83, 'latin1');
  const found: { rank: number; wwid: string }[] = [];
  for (let at = 4; at + 4 <= page.length; at += 4 + page.readUInt8(at + 3)) {
    // The upper bits are zero for the unit itself, and otherwise name a port.
    const type = page.readUInt8(at + 1) & 0x3f;
    const name = page.subarray(at + 4, at + 4 + page.readUInt8(at + 3));
    if (name.every((byte) => byte === 0)) continue;
    if (type === NAA) {
      const authority = name.readUInt8(0) >> 4;
      found.push({ rank: authority === 3 ? -1 : authority, wwid: `3${name.toString('hex')}` });
    }
    if (type === EUI) found.push({ rank: 1, wwid: `2${name.toString('hex')}` });
    if (type === T10) {
      found.push({
        rank: 0,
        wwid: `1${name
          .toString('latin1')
          .replace(/[\0\s]+$/, '')
          .replace(/[^\w#+.:=@-]+/g, '_')}`,
      });
    }
  }
  return found.sort((a, b) => b.rank - a.rank).map(({ wwid }) => wwid);
}
