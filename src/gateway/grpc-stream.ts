// One gRPC call on an HTTP/2 stream. All of Temporal's calls have one request and one reply.
import type { IncomingHttpHeaders, OutgoingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import { gunzipSync } from 'node:zlib';
import { codeOf } from '../util/errors.ts';
import { GRPC_STATUS } from '../work/temporal-enums.ts';
import { Refusal } from './refusal.ts';

/** Temporal's own limit. */
export const MOST_MESSAGE_BYTES = 4 * 2 ** 20;
/** A flag for compression, and the message's length. */
const PREFIX_BYTES = 5;
const REQUEST_WITHIN_MS = 30_000;
const LONGEST_CALL_MS = 300_000;
const TIMEOUT_UNIT_MS: Record<string, number> = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 };
const RESPONSE = { ':status': 200, 'content-type': 'application/grpc', 'grpc-accept-encoding': 'gzip' };

export interface GrpcStatus {
  code: number;
  message: string;
  /** Temporal's typed error, such as "already started". */
  details?: Buffer;
}

const malformed = (message: string): Refusal => new Refusal(message, GRPC_STATUS.invalidArgument);
const tooLarge = (): Refusal => malformed('the request is larger than 4 MB');

/** The request, unpacked. `spend` hears of every byte that it takes, and may throw. */
export async function readRequest(
  stream: ServerHttp2Stream,
  headers: IncomingHttpHeaders,
  spend: (bytes: number) => void,
): Promise<Buffer> {
  if (headers[':method'] !== 'POST' || !/^application\/grpc(\+proto)?$/.test(headers['content-type'] ?? '')) {
    throw malformed('it is not a gRPC call');
  }
  const body = await readBody(stream, spend);
  if (body.length < PREFIX_BYTES || body.readUInt32BE(1) !== body.length - PREFIX_BYTES) {
    throw malformed('the request must be exactly one message');
  }
  const message = body.subarray(PREFIX_BYTES);
  if (body[0] === 0) return message;
  if (body[0] !== 1 || headers['grpc-encoding'] !== 'gzip') throw malformed('the only compression allowed is gzip');
  return unpack(message, spend);
}

function readBody(stream: ServerHttp2Stream, spend: (bytes: number) => void): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => giveUp(malformed('the request did not arrive within 30 s')), REQUEST_WITHIN_MS);
    function giveUp(error: unknown): void {
      clearTimeout(timer);
      stream.off('data', take).off('end', finish);
      chunks.length = 0;
      reject(error);
    }
    function take(chunk: Buffer): void {
      size += chunk.length;
      try {
        if (size > PREFIX_BYTES + MOST_MESSAGE_BYTES) throw tooLarge();
        spend(chunk.length);
        // A chunk is a view of all that the socket read at the time, which it would keep in memory.
        chunks.push(Buffer.from(chunk));
      } catch (error) {
        giveUp(error);
      }
    }
    function finish(): void {
      clearTimeout(timer);
      resolve(Buffer.concat(chunks.splice(0)));
    }
    stream.on('data', take).on('end', finish);
    stream.on('close', () => giveUp(new Error('the client has gone')));
  });
}

/** Workers compress every request. */
function unpack(packed: Buffer, spend: (bytes: number) => void): Buffer {
  let message: Buffer;
  try {
    message = gunzipSync(packed, { maxOutputLength: MOST_MESSAGE_BYTES });
  } catch (error) {
    spend(MOST_MESSAGE_BYTES);
    throw codeOf(error) === 'ERR_BUFFER_TOO_LARGE' ? tooLarge() : malformed('the request is not valid gzip');
  }
  spend(message.length);
  return message;
}

/** Temporal ends a long poll shortly before the client's time is up, so it must be told when that is. */
export function deadlineOf(headers: IncomingHttpHeaders): number {
  const [, amount, unit = ''] = /^(\d{1,8})([HMSmun])$/.exec(String(headers['grpc-timeout'])) ?? [];
  const unitMs = TIMEOUT_UNIT_MS[unit];
  return Date.now() + Math.min(unitMs ? Number(amount) * unitMs : LONGEST_CALL_MS, LONGEST_CALL_MS);
}

export function isOver(stream: ServerHttp2Stream): boolean {
  return stream.closed || stream.destroyed;
}

export function sendReply(stream: ServerHttp2Stream, message: Uint8Array): void {
  if (isOver(stream)) return;
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32BE(message.length, 1);
  stream.respond(RESPONSE, { waitForTrailers: true });
  stream.once('wantTrailers', () => stream.sendTrailers({ 'grpc-status': 0 }));
  stream.end(Buffer.concat([prefix, message]));
}

export function sendFailure(stream: ServerHttp2Stream, { code, message, details }: GrpcStatus): void {
  if (isOver(stream) || stream.headersSent) return;
  // Through a Buffer, because encodeURI throws on half a surrogate pair.
  const text = encodeURI(Buffer.from(message).toString());
  const headers: OutgoingHttpHeaders = { ...RESPONSE, 'grpc-status': code, 'grpc-message': text };
  if (details) headers['grpc-status-details-bin'] = details.toString('base64');
  stream.respond(headers, { endStream: true });
  // Tells a client that is still sending to stop.
  if (!stream.readableEnded) stream.resume().close();
}
