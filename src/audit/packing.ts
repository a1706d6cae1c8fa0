// Findings as they travel through Temporal. They are much alike, and so compress well.
import { promisify } from 'node:util';
import { brotliCompress, brotliDecompressSync, constants } from 'node:zlib';
import type { AuditPart, Finding } from '../contract/audit.ts';

/** The default, 11, takes many seconds. */
const OPTIONS = { params: { [constants.BROTLI_PARAM_QUALITY]: 5 } };

/** As many of the first findings as fit in `bytes`. */
export async function pack(findings: Finding[], bytes: number): Promise<Pick<AuditPart, 'packedFindings' | 'omitted'>> {
  for (let count = findings.length; ; ) {
    const packed = await promisify(brotliCompress)(JSON.stringify(findings.slice(0, count)), OPTIONS);
    const packedFindings = packed.toString('base64');
    if (packedFindings.length <= bytes || count === 0) return { packedFindings, omitted: findings.length - count };
    count = Math.floor((0.95 * count * Math.max(bytes, 0)) / packedFindings.length);
  }
}

export function unpack({ packedFindings }: Pick<AuditPart, 'packedFindings'>): Finding[] {
  return JSON.parse(brotliDecompressSync(Buffer.from(packedFindings, 'base64')).toString());
}
