// Takes one call from a known client to Temporal and back, if its role allows it.
import type { IncomingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import type { Allowance } from './allowance.ts';
import { deadlineOf, isOver, readRequest, sendFailure, sendReply } from './grpc-stream.ts';
import type { Holder } from './holder.ts';
import { HOST_CALLS } from './host-calls.ts';
import { READ_ONLY_CALLS } from './read-only-calls.ts';
import { Refusal } from './refusal.ts';
import { type AllowedCall, type Caller, checkReply, checkRequest } from './rules.ts';
import type { Upstream } from './upstream.ts';

export interface Client extends Holder, Caller {
  allowance: Allowance;
}

const LIMITED_ROLES = {
  host: { calls: HOST_CALLS, refusal: "a host's certificate may not make this call. Run this on a controller." },
  'read-only': { calls: READ_ONLY_CALLS, refusal: 'a read-only certificate may not make this call' },
};

/** Throws a Refusal if Temporal was not asked. */
export async function relay(
  stream: ServerHttp2Stream,
  headers: IncomingHttpHeaders,
  client: Client,
  upstream: Upstream,
): Promise<void> {
  const path = headers[':path'] ?? '';
  const deadline = deadlineOf(headers);
  const allowed = admit(stream, path, client);
  const asked = await readRequest(stream, headers, (bytes) => allowed && client.allowance.spend('bytes', bytes));
  if (isOver(stream)) return;
  const message = allowed ? checkRequest(allowed, asked, client) : asked;

  const gone = new AbortController();
  stream.once('close', () => gone.abort());
  const answer = await upstream.call({ path, message, headers, deadline, signal: gone.signal });
  if ('failure' in answer) sendFailure(stream, answer.failure);
  else sendReply(stream, allowed ? checkReply(allowed, answer.reply, client) : answer.reply);
}

/** Gives the call's rule, or nothing for a client that has none to follow. */
function admit(stream: ServerHttp2Stream, path: string, { role, allowance }: Client): AllowedCall | undefined {
  if (role === 'full') return undefined;
  allowance.spend('calls');
  const { calls, refusal } = LIMITED_ROLES[role];
  const allowed = calls.get(path);
  if (!allowed) throw new Refusal(refusal);
  const { holds, spends } = allowed.rule;
  stream.once('close', allowance.hold('calls'));
  if (holds) stream.once('close', allowance.hold(holds));
  if (spends) allowance.spend(spends);
  return allowed;
}
