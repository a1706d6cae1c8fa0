// Reaching Temporal, for the command line and for workers.
import { Client, Connection } from '@temporalio/client';
import type { Settings } from '../config/settings.ts';
import { UnavailableError } from '../errors.ts';

const CONNECT_TIMEOUT_MS = 3000;

export interface ConnectionOptions {
  address: string;
}

export function connectionOptions({ temporal }: Settings): ConnectionOptions {
  return { address: temporal.address.address };
}

/** A client that connects on first use, for services that must start while Temporal is down. */
export function lazyClient(settings: Settings): Client {
  const connection = Connection.lazy({
    ...connectionOptions(settings),
    connectTimeout: CONNECT_TIMEOUT_MS,
    channelArgs: { 'grpc.max_reconnect_backoff_ms': 2000 },
  });
  return new Client({ connection, namespace: settings.temporal.namespace });
}

/** Runs `work` with a connected client, or says within seconds which Temporal did not answer. */
export async function withClient<T>(settings: Settings, work: (client: Client) => Promise<T>): Promise<T> {
  const client = lazyClient(settings);
  try {
    await client.connection.ensureConnected().catch((cause: unknown) => {
      throw new UnavailableError(
        `no Temporal answers at ${settings.temporal.address.address}. Start one with "unmoor serve", or set TEMPORAL_ADDRESS.`,
        { cause },
      );
    });
    return await work(client);
  } finally {
    await client.connection.close();
  }
}
