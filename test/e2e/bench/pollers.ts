// Idle host workers as the gateway sees them: their certificates, connections and long polls, with no worker behind.
import type { ClientHttp2Session } from 'node:http2';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { frame, type GatewayRig, pollRequest, rawCall, SERVICE } from '../../gateway/rig.ts';
import { POLLS_PER_HOST } from '../../support/shipped-temporal.ts';

const HEADERS = { 'grpc-timeout': '70S', 'grpc-encoding': 'gzip' };
/** One has the polls. The worker opens the others to start workflows, and for monitoring. */
export const CONNECTIONS_PER_HOST = 3;
const RETRY_MS = 10_000;

/** All hosts arrive at once, as they do when the gateway has restarted. */
export async function startPollers(hosts: number, gateway: GatewayRig) {
  const names = Array.from({ length: hosts }, (_, n) => `idle-${n}`);
  const holders = await Promise.all(names.map((name) => gateway.holder(name)));
  const sessions: ClientHttp2Session[] = [];
  const refusals: Record<string, number> = {};
  /** The polls that have been held for their whole minute, each counted once. */
  const served = new Set<string>();
  let running = true;

  async function keepPolling(session: ClientHttp2Session, host: string, slot: number) {
    const request = frame(gzipSync(pollRequest(host)), true);
    while (running && !session.closed && !session.destroyed) {
      const { code, message } = await rawCall(session, `${SERVICE}/PollActivityTaskQueue`, request, HEADERS);
      if (code === 0) served.add(`${host} ${slot}`);
      else if (running) {
        const refusal = message || 'closed';
        refusals[refusal] = (refusals[refusal] ?? 0) + 1;
        await sleep(RETRY_MS);
      }
    }
  }

  for (const [n, holder] of holders.entries()) {
    const own = Array.from({ length: CONNECTIONS_PER_HOST }, () => holder.connect());
    sessions.push(...own);
    for (let slot = 0; slot < POLLS_PER_HOST; slot++) void keepPolling(own[0], names[n], slot);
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
