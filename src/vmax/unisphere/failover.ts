// Chooses the Unisphere through which an array is managed.
import { blockers } from '../../contract/array-blockers.ts';
import { type Connection, discover } from './connection.ts';
import { ArrayFault } from './fault.ts';
import type { UnisphereServer } from './server.ts';

/** The primary, then the backups in order. */
export type Servers = [UnisphereServer, ...UnisphereServer[]];

export class Failover {
  readonly #serial: string;
  readonly #servers: Servers;
  /** The one whose view of the array is known to be current. */
  #trusted: UnisphereServer;
  /** Since when each of the others has been answering, and waiting to be trusted. */
  readonly #settling = new Map<UnisphereServer, number>();
  #current: { connection: Promise<Connection>; expires: number } | undefined;

  constructor(serial: string, servers: Servers) {
    this.#serial = serial;
    this.#servers = servers;
    this.#trusted = servers[0];
  }

  /** Runs all of `work` through one Unisphere, so that a write goes where its check went. */
  async through<T>(work: (connection: Connection) => Promise<T>): Promise<T> {
    if (!this.#current || Date.now() > this.#current.expires) this.#current = this.#choose();
    const current = this.#current;
    const connection = await current.connection;
    try {
      return await work(connection);
    } catch (error) {
      // The server may be down, or upgraded to another API.
      if (error instanceof ArrayFault && error.blocker.code !== 'write-refused') current.expires = 0;
      throw error;
    }
  }

  /** Asks the primary alone, since a backup grants a refresh only once in five minutes. */
  probe(): Promise<Connection> {
    return discover(this.#servers[0], this.#serial);
  }

  retryLoginSoon(): void {
    for (const server of this.#servers) server.retryLoginSoon();
  }

  #choose(): { connection: Promise<Connection>; expires: number } {
    const choice = { connection: this.#firstThatAnswers(), expires: Number.POSITIVE_INFINITY };
    const [primary] = this.#servers;
    const { poll_interval, max_poll_interval } = primary.settings;
    choice.connection.then(
      ({ server }) => {
        if (server !== primary) choice.expires = Date.now() + max_poll_interval;
      },
      () => {
        choice.expires = Date.now() + poll_interval;
      },
    );
    return choice;
  }

  /** One Unisphere can lag another, and an old identifier would name the wrong owner. */
  async #caughtUp(server: UnisphereServer): Promise<Connection> {
    const since = this.#settling.get(server);
    this.#settling.delete(server);
    const connection = await discover(server, this.#serial);
    if (server === this.#trusted) return connection;
    const settled = since !== undefined && Date.now() - since >= server.settings.failover_settle;
    if (settled || (since === undefined && (await connection.refresh()))) return connection;
    this.#settling.set(server, since ?? Date.now());
    throw new ArrayFault(
      blockers.badReply(server.name, 'it was not refreshed, so it is given failover_settle to catch up'),
    );
  }

  async #firstThatAnswers(): Promise<Connection> {
    const faults: ArrayFault[] = [];
    for (const server of this.#servers) {
      try {
        const connection = await this.#caughtUp(server);
        this.#trusted = server;
        for (const spare of this.#servers.slice(this.#servers.indexOf(server))) this.#settling.delete(spare);
        return connection;
      } catch (error) {
        if (!(error instanceof ArrayFault)) throw error;
        faults.push(error);
        // While the primary is up Cinder works through it, and a backup falls behind again.
        if (!error.passing && server === this.#trusted) break;
      }
    }
    const [first] = faults;
    throw first && new ArrayFault({ ...first.blocker, message: faults.map(({ message }) => message).join('; ') });
  }
}
