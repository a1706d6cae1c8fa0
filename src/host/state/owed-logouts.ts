// The targets whose empty sessions a finished detach could not log out of.
import { createHash } from 'node:crypto';
import { z } from 'zod';
import type { IscsiTarget } from '../../contract/volume.ts';
import { targetKey } from '../topology/sysfs.ts';
import { type Records, storedIn } from './records.ts';
import { SharedDir } from './shared-dir.ts';

const owed = z.object({ format: z.literal(1), portal: z.string(), iqn: z.string() });

export class OwedLogouts {
  readonly #dir: SharedDir;

  constructor(records: Records) {
    this.#dir = new SharedDir(records.dir, ['logouts']);
  }

  all(): IscsiTarget[] {
    return storedIn(this.#dir, owed).map(({ portal, iqn }) => ({ portal, iqn }));
  }

  async add({ portal, iqn }: IscsiTarget): Promise<void> {
    this.#dir.make();
    await this.#dir.writeDurably(nameOf({ portal, iqn }), JSON.stringify({ format: 1, portal, iqn }));
  }

  settle(target: IscsiTarget): void {
    this.#dir.remove(nameOf(target));
  }
}

/** An iSCSI name and a portal together can be too long for a file's name. */
function nameOf(target: IscsiTarget): string {
  return `${createHash('sha256').update(targetKey(target)).digest('hex').slice(0, 32)}.json`;
}
