// Chooses the Unisphere through which an array is managed.
import { formatDuration } from '../../config/values.ts';
import { blockers } from '../../contract/array-blockers.ts';
import { type Connection, discover } from './connection.ts';
import { ArrayFault } from './fault.ts';
import type { UnisphereServer } from './server.ts';

/** The primary, then the backups in order. */
export type Servers = [UnisphereServer, ...UnisphereServer[]];

interface ServerChoice {
  connection: Promise<Connection>;
  /** When to choose again. */
  expires: number;
}

export class Failover {
  readonly #serial: string;
  readonly #servers: Servers;
  /** The one whose view of the array is known to be current. */
  #trusted: UnisphereServer;
  /** Since when each server that could not be refreshed has been answering without a break. */
  readonly #settling = new Map<UnisphereServer, number>();
  #current: ServerChoice | undefined;

  constructor(serial: string, servers: Servers) {
    this.#serial = serial;
    this.#servers = servers;
    this.#trusted = servers[0];
  }

  /** Runs all of `work` through one Unisphere, so that a write and its check see the same view of the array. */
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

  /** A backup is kept only for a while, so that work returns to the primary. A failure is kept briefly too. */
  #choose(): ServerChoice {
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

  /**
   * One Unisphere can lag another, and a stale identifier would name the wrong owner. So a server that takes over must
   * be refreshed first, or else have answered for `failover_settle`.
   */
  async #connectIfCurrent(server: UnisphereServer): Promise<Connection> {
    const since = this.#settling.get(server);
    this.#settling.delete(server);
    const connection = await discover(server, this.#serial);
    if (server === this.#trusted) return connection;
    const { failover_settle } = server.settings;
    const isCurrent = since === undefined ? await connection.refresh() : Date.now() - since >= failover_settle;
    if (isCurrent) return connection;
    this.#settling.set(server, since ?? Date.now());
    throw new ArrayFault(blockers.catchingUp(server.name, formatDuration(failover_settle)));
  }

  async #firstThatAnswers(): Promise<Connection> {
    const faults: ArrayFault[] = [];
    for (const server of this.#servers) {
      try {
        const connection = await this.#connectIfCurrent(server);
        this.#trusted = server;
        for (const spare of this.#servers.slice(this.#servers.indexOf(server))) this.#settling.delete(spare);
        return connection;
      } catch (error) {
        if (!(error instanceof ArrayFault)) throw error;
        faults.push(error);
        // The server in use is up, so Cinder still works through it and any other would be stale.
        if (!error.passing && server === this.#trusted) break;
      }
    }
    const [first] = faults;
    throw first && new ArrayFault({ ...first.blocker, message: faults.map(({ message }) => message).join('; ') });
  }
}
