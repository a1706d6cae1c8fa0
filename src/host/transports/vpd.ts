// VPD page 0x83, in which a logical unit identifies itself.

/** The upper bits of a designator's type are zero for the unit itself, and one for the port that it is seen through. */
const T10 = 1;
const EUI = 2;
const NAA = 3;
const RELATIVE_PORT = 0x14;

/** Every step looks at every disk's page, and pages seldom change. */
const parsed = new Map<string, string[]>();
const MAX_PARSED = 10_000;

/** The logical unit's names in a VPD page 0x83, spelled and ranked as multipath does. */
export function wwidsOf(page83: string): string[] {
  if (parsed.size > MAX_PARSED) parsed.clear();
  const wwids = parsed.get(page83) ?? parse(page83);
  parsed.set(page83, wwids);
  return wwids;
}

/** The number of the port that the page was read through. No two ports of one logical unit have the same. */
export function portOf(page83: string): number | undefined {
  const port = designators(page83).find(({ type, name }) => type === RELATIVE_PORT && name.length === 4);
  return port?.name.readUInt16BE(2);
}

/** The page's peripheral qualifier: 000b, 001b, or one that says that there can be no device at this LUN. */
export function presenceOf(page83: string): 'connected' | 'not-connected' | 'absent' {
  const qualifier = page83.charCodeAt(0) >> 5;
  if (qualifier === 0) return 'connected';
  return qualifier === 1 ? 'not-connected' : 'absent';
}

function designators(page83: string): { type: number; name: Buffer }[] {
  const page = Buffer.from(page83, 'latin1');
  const found: { type: number; name: Buffer }[] = [];
  for (let at = 4; at + 4 <= page.length; at += 4 + page.readUInt8(at + 3)) {
    found.push({ type: page.readUInt8(at + 1) & 0x3f, name: page.subarray(at + 4, at + 4 + page.readUInt8(at + 3)) });
  }
  return found;
}

function parse(page83: string): string[] {
  const found: { rank: number; wwid: string }[] = [];
  for (const { type, name } of designators(page83)) {
    if (name.every((byte) => byte === 0)) continue;
    if (type === NAA) {
      const authority = name.readUInt8(0) >> 4;
      found.push({ rank: authority === 3 ? -1 : authority, wwid: `3${name.toString('hex')}` });
    }
    if (type === EUI) found.push({ rank: 1, wwid: `2${name.toString('hex')}` });
    if (type === T10) {
      const text = name.toString('latin1').replace(/[\0\s]+$/, '');
      found.push({ rank: 0, wwid: `1${text.replace(/[^\w#+.:=@-]+/g, '_')}` });
    }
  }
  return found.sort((a, b) => b.rank - a.rank).map(({ wwid }) => wwid);
}
