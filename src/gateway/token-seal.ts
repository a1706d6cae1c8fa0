// Temporal does not sign its task and page tokens, and acts on whichever workflow one names. So the gateway signs each
// token that it hands out, and takes back only those.
import { createHmac, timingSafeEqual } from 'node:crypto';
import { GRPC_STATUS } from '../work/temporal-enums.ts';
import { Refusal } from './refusal.ts';

const SIGNATURE_BYTES = 32;

type TokenKind = 'task' | 'page';

export class TokenSeal {
  readonly #secret: Buffer;
  readonly #owner: string;

  constructor(secret: Buffer, owner: string) {
    this.#secret = secret;
    this.#owner = owner;
  }

  /** An empty token means that there is no task, or no further page, and stays empty. */
  seal(kind: TokenKind, token: Uint8Array | null | undefined): Uint8Array | undefined {
    return token?.length ? Buffer.concat([this.#sign(kind, token), token]) : undefined;
  }

  /** "Not found" makes a worker give up a step that it took before the gateway's key changed. */
  open(kind: TokenKind, sealed: Uint8Array): Uint8Array {
    const signature = sealed.subarray(0, SIGNATURE_BYTES);
    const token = sealed.subarray(SIGNATURE_BYTES);
    if (token.length > 0 && timingSafeEqual(signature, this.#sign(kind, token))) return token;
    const code = kind === 'task' ? GRPC_STATUS.notFound : GRPC_STATUS.permissionDenied;
    throw new Refusal(`this gateway did not give it that ${kind} token`, code);
  }

  #sign(kind: TokenKind, token: Uint8Array): Buffer {
    return createHmac('sha256', this.#secret)
      .update(JSON.stringify([kind, this.#owner]))
      .update(token)
      .digest();
  }
}
