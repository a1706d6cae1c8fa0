// The values that a host sends to a workflow. One that can't be decoded would stall whichever workflow gets it.
import { defaultPayloadConverter, type Payload } from '@temporalio/common';
import { z } from 'zod';

export const bytes = z.instanceof(Uint8Array);

const ENCODINGS = ['json/plain', 'binary/null'];

/** Parses to the value that the payload holds. */
const payloadValue = z
  .object({ metadata: z.object({ encoding: bytes }), data: bytes.optional() })
  .transform((payload, context): unknown => {
    try {
      const isKnown = ENCODINGS.includes(Buffer.from(payload.metadata.encoding).toString());
      if (isKnown) return defaultPayloadConverter.fromPayload(payload);
    } catch {
      // It is reported below, like an unknown encoding.
    }
    context.addIssue({ code: 'custom', message: 'must be JSON' });
    return z.NEVER;
  });

/** Parses to the list of values. */
export const values = z
  .object({ payloads: z.array(payloadValue).max(8).default([]) })
  .prefault({})
  .transform(({ payloads }) => payloads);

export function toPayloads(list: unknown[]): { payloads: Payload[] } | undefined {
  if (list.length === 0) return undefined;
  return { payloads: list.map((value) => defaultPayloadConverter.toPayload(value)) };
}
