// The targets whose empty sessions a finished detach could not log out of.
import { createHash } from 'node:crypto';
import { z } from 'zod';
import { targetKey } from '../transports/registry.ts';
import type { LoginTarget } from '../transports/transport.ts';
import { type Records, storedIn } from './records.ts';
import { SharedDir } from './shared-dir.ts';

const owed = z.object({ format: z.literal(1), portal: z.string(), iqn: z.string() });

export class OwedLogouts {
  readonly #dir: SharedDir;

  constructor(records: Records) {
    this.#dir = new SharedDir(records.dir, ['logouts']);
  }

  all(): LoginTarget[] {
    return storedIn(this.#dir, owed).map(({ portal, iqn }) => ({ portal, iqn }));
  }

  async add({ portal, iqn }: LoginTarget): Promise<void> {
    this.#dir.make();
    await this.#dir.writeDurably(nameOf({ portal, iqn }), JSON.stringify({ format: 1, portal, iqn }));
  }

  remove(target: LoginTarget): void {
    this.#dir.remove(nameOf(target));
  }
}

/** An iSCSI name and a portal together can be too long for a file's name. */
function nameOf(target: LoginTarget): string {
  return `${createHash('sha256').update(targetKey(target)).digest('hex').slice(0, 32)}.json`;
}
