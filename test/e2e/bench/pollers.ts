// Idle host workers as Temporal sees them: their connections and long polls, with no worker behind them.
import { readFileSync } from 'node:fs';
import { type ClientHttp2Session, connect } from 'node:http2';
import { setTimeout as sleep } from 'node:timers/promises';
import proto from '@temporalio/proto';
import { hostQueue } from '../../../src/contract/messages.ts';
import { POLLS_PER_HOST, type startGateway } from '../../support/shipped-temporal.ts';

const POLL = {
  ':method': 'POST',
  ':path': '/temporal.api.workflowservice.v1.WorkflowService/PollActivityTaskQueue',
  'content-type': 'application/grpc',
  'grpc-timeout': '70S',
  te: 'trailers',
};
/** One has the polls. The worker opens the others to start workflows, and for monitoring. */
export const CONNECTIONS_PER_HOST = 3;
const RETRY_MS = 10_000;

function pollRequest(host: string) {
  const { PollActivityTaskQueueRequest } = proto.temporal.api.workflowservice.v1;
  const fields = { namespace: 'default', identity: host, taskQueue: { name: hostQueue(host), kind: 1 } };
  const message = PollActivityTaskQueueRequest.encode(fields).finish();
  const frame = Buffer.concat([Buffer.alloc(5), message]);
  frame.writeUInt32BE(message.length, 1);
  return frame;
}

/** Gives the reason if the poll was not answered. */
function poll(session: ClientHttp2Session, request: Buffer) {
  return new Promise<string | undefined>((resolve) => {
    const judge = (headers) => {
      if ('grpc-status' in headers) resolve(headers['grpc-status'] === '0' ? undefined : headers['grpc-message']);
    };
    const call = session.request(POLL).on('response', judge).on('trailers', judge);
    call.on('error', (error) => resolve(error.message)).on('close', () => resolve('closed'));
    call.resume().end(request);
  });
}

/** All hosts arrive at once, as they do when Temporal has restarted. */
export function startPollers(hosts: number, gateway: Awaited<ReturnType<typeof startGateway>>) {
  const [ca, cert, key] = [gateway.ca_file, gateway.cert_file, gateway.key_file].map((file) => readFileSync(file));
  const tls = { ca, cert, key, servername: 'controller-1' };
  const sessions: ClientHttp2Session[] = [];
  const refusals: Record<string, number> = {};
  /** The polls that have been held for their whole minute, each counted once. */
  const served = new Set<string>();
  let running = true;

  async function keepPolling(session: ClientHttp2Session, host: string, slot: number) {
    const request = pollRequest(host);
    while (running && !session.closed && !session.destroyed) {
      const refusal = await poll(session, request);
      if (refusal === undefined) served.add(`${host} ${slot}`);
      else if (running) {
        refusals[refusal] = (refusals[refusal] ?? 0) + 1;
        await sleep(RETRY_MS);
      }
    }
  }

  for (let n = 0; n < hosts; n++) {
    const own = Array.from({ length: CONNECTIONS_PER_HOST }, () =>
      connect(`https://${gateway.address}`, tls).on('error', () => undefined),
    );
    sessions.push(...own);
    for (let slot = 0; slot < POLLS_PER_HOST; slot++) void keepPolling(own[0], `idle-${n}`, slot);
  }
  return {
    refusals,
    served: () => served.size,
    stop() {
      running = false;
      for (const session of sessions) session.destroy();
    },
  };
}
