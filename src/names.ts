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

/** multipath's spelling: `3` and an NAA name, or `2` and an EUI-64. Accepts the kernel's and the array's spellings. */
export const wwid = text
  .toLowerCase()
  .transform((name) => name.replace(/^(naa\.|0x|(?=6[0-9a-f]{31}$))/, '3').replace(/^eui\./, '2'))
  .pipe(
    z
      .string()
      .regex(
        /^(3([0-9a-f]{16}){1,2}|2[0-9a-f]{16}([0-9a-f]{8}){0,2})$/,
        'must be a WWID, such as 360000970000197800123533030313241',
      ),
  );

export const hostName = text.regex(/^[A-Za-z0-9][A-Za-z0-9._-]{0,254}$/, 'must be a host name');

export const requestId = text.regex(/^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$/, 'must be a request id, such as req-<uuid>');

export const origin = z.object({ by: z.string().max(300), requestId: requestId.optional() });

export const force = z.object({ reason: text.min(1, 'must not be empty').max(1000), by: z.string().max(300) });
