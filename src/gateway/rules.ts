// How a call is checked. Temporal never sees the client's own bytes: the request is decoded, a rule builds a new one
// from the fields that it has checked, and that is encoded. So no field can be hidden, repeated or read two ways.
import proto from '@temporalio/proto';
import { InputError } from '../util/errors.ts';
import { GRPC_STATUS } from '../work/temporal-enums.ts';
import type { Held, Spent } from './allowance.ts';
import { quoted, Refusal } from './refusal.ts';
import type { TokenSeal } from './token-seal.ts';

export interface Caller {
  /** The name in its certificate. */
  name: string;
  namespace: string;
  tokens: TokenSeal;
}

export type Fields = Record<string, unknown>;

export interface Rule {
  holds?: Held;
  spends?: Spent;
  /** The request has no namespace. */
  global?: true;
  /** Gives the request to send on, less its namespace. Throws a Refusal or an InputError to refuse the call. */
  request(fields: Fields, caller: Caller): object;
  /** Changes the decoded reply in place. */
  reply?(message: object, caller: Caller): void;
}

/** What protobufjs offers for each type of message. */
interface Codec {
  decode(bytes: Uint8Array): object;
  encode(message: object): { finish(): Uint8Array };
  toObject(message: object, options: { longs: NumberConstructor }): Fields;
}

export interface AllowedCall {
  rule: Rule;
  requestCodec: Codec;
  replyCodec: Codec;
}

/** By gRPC path. A call that is not here is refused. */
export type AllowedCalls = Map<string, AllowedCall>;

const SERVICES = {
  workflow: { name: 'temporal.api.workflowservice.v1.WorkflowService', types: proto.temporal.api.workflowservice.v1 },
  operator: { name: 'temporal.api.operatorservice.v1.OperatorService', types: proto.temporal.api.operatorservice.v1 },
};

export function allow(rules: Record<keyof typeof SERVICES, Record<string, Rule>>): AllowedCalls {
  const calls: AllowedCalls = new Map();
  for (const service of ['workflow', 'operator'] as const) {
    const { name, types } = SERVICES[service];
    for (const [method, rule] of Object.entries(rules[service])) {
      const requestCodec: Codec = Reflect.get(types, `${method}Request`);
      const replyCodec: Codec = Reflect.get(types, `${method}Response`);
      calls.set(`/${name}/${method}`, { rule, requestCodec, replyCodec });
    }
  }
  return calls;
}

export function checkRequest({ rule, requestCodec }: AllowedCall, bytes: Buffer, caller: Caller): Buffer {
  const { namespace } = caller;
  const fields = decode(requestCodec, bytes);
  if (!rule.global && fields.namespace !== namespace) {
    throw new Refusal(`it may use only the namespace ${namespace}, not ${quoted(String(fields.namespace ?? ''))}`);
  }
  try {
    return Buffer.from(requestCodec.encode({ ...rule.request(fields, caller), namespace }).finish());
  } catch (error) {
    throw error instanceof InputError ? new Refusal(error.message) : error;
  }
}

export function checkReply({ rule, replyCodec }: AllowedCall, bytes: Buffer, caller: Caller): Uint8Array {
  if (!rule.reply) return bytes;
  const message = replyCodec.decode(bytes);
  rule.reply(message, caller);
  return replyCodec.encode(message).finish();
}

function decode(codec: Codec, bytes: Buffer): Fields {
  try {
    return codec.toObject(codec.decode(bytes), { longs: Number });
  } catch {
    throw new Refusal('the request is not valid protobuf', GRPC_STATUS.invalidArgument);
  }
}
