// Cinder's `provider_location` is a Python literal. Only its quoted keys and values are read; nothing is evaluated.
import { z } from 'zod';
import { arraySerial, deviceId } from '../contract/array-names.ts';
import { InputError, validate } from '../util/errors.ts';

const MAX_LENGTH = 4096;

/**
 * A quoted string, and whether a `: '` (it is a key) or a `,` or `}` (it ends a value) follows. Strings are matched in
 * order, so that a key quoted inside another value is never taken for a key.
 */
const STRING = /(?:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)")(\s*:\s*[ub]?(?=['"]))?(?=(\s*[,}])?)/gs;

function fields(literal: string): Map<string, string> {
  if (literal.length > MAX_LENGTH || !/^\{.*\}$/s.test(literal.trim())) {
    throw new InputError('provider_location: must be a Python dictionary');
  }
  const strings = [...literal.matchAll(STRING)].map(([, single, double, colon, end]) => ({
    text: single ?? double ?? '',
    isKey: colon !== undefined,
    endsValue: end !== undefined,
  }));
  const found = new Map<string, string>();
  for (const [index, { text, isKey }] of strings.entries()) {
    const value = strings[index + 1];
    if (isKey && value?.endsValue) found.set(text, value.text);
  }
  return found;
}

const volumeLocation = z.object({ array: arraySerial.optional(), device_id: deviceId });

/** Reads a volume's location, including the `keybindings` that releases before Pike wrote. */
export function parseProviderLocation(literal: string): { array?: string; device: string } {
  const found = fields(literal);
  const named = {
    array: found.get('array') ?? found.get('SystemName')?.replace(/^SYMMETRIX[-+]+/i, ''),
    device_id: found.get('device_id') ?? found.get('DeviceID'),
  };
  const { array, device_id: device } = validate(volumeLocation, named, 'provider_location');
  return { array, device };
}

const snapshotLocation = z.object({ source_id: deviceId, snap_name: z.string().min(1) });

export function parseSnapshotLocation(literal: string): { source: string; snapshotName: string } {
  const location = validate(snapshotLocation, Object.fromEntries(fields(literal)), 'provider_location');
  return { source: location.source_id, snapshotName: location.snap_name };
}
