// The forms of names that come from outside. Whatever passes is safe in a file name, a query and a workflow id.
import { z } from 'zod';

export const MAX_REQUEST_BYTES = 1024 * 1024;
export const MAX_VOLUMES = 1024;
export const MAX_PATHS = 256;

export const IQN = /^[a-z0-9][^\s/]{0,222}$/i;

/** The link that os-brick makes for an encrypted volume. */
export const ENCRYPTED_LINK = /^\/dev\/disk\/by-id\/os-brick\+dev\+[^/]+$/;

const text = z.string('must be a string').trim();

export const uuid = text.toLowerCase().regex(/^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/, 'must be a UUID');

/** multipath's spelling of an NAA name, after a `3`, or of an EUI-64, after a `2`. */
export const BINARY_WWID = /^(3([0-9a-f]{16}){1,2}|2[0-9a-f]{16}([0-9a-f]{8}){0,2})$/;

/** multipath's spelling of a T10 name, after a `1`. Hex digits alone are rejected as a mistyped NAA name. */
const T10_WWID = /^1(?=.*[^0-9a-fA-F])[\w#+.:=@-]{9,120}$/;

function spellWwid(name: string): string {
  if (/^(1|t10\.)/.test(name)) return name.replace(/^t10\./, '1').replace(/\s+/g, '_');
  return name
    .toLowerCase()
    .replace(/^(naa\.|0x|(?=6[0-9a-f]{31}$))/, '3')
    .replace(/^eui\./, '2');
}

/** Accepts the kernel's and the array's spellings, and gives multipath's. */
export const wwid = text
  .transform(spellWwid)
  .refine(
    (name) => BINARY_WWID.test(name) || T10_WWID.test(name),
    'must be a WWID, such as 360000970000197800123533030313241',
  );

/** A workflow id adds up to 58 characters to it, and Temporal on PostgreSQL keeps 255. */
export const hostName = text.regex(
  /^[A-Za-z0-9][A-Za-z0-9._-]{0,189}$/,
  'must be a host name of at most 190 characters',
);

export const requestId = text.regex(/^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$/, 'must be a request id, such as req-<uuid>');

export const origin = z.object({ by: z.string().max(300), requestId: requestId.optional() });

export const force = z.object({
  reason: text.min(1, 'must not be empty').max(1000),
  by: z.string().max(300),
  /** Set when the Nova hook's policy forces, rather than an operator. */
  automatic: z.boolean().optional(),
});
