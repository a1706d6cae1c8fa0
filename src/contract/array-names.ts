// How arrays and their devices are named, in flags, in Cinder's records and in activity inputs.
import { z } from 'zod';

const text = z.string('must be a string').trim();

export const arraySerial = text.regex(/^\d{12}$/, 'must be a serial of 12 digits, such as 000197800123');

export const deviceId = text
  .toUpperCase()
  .regex(/^[0-9A-F]{1,6}$/, 'must be a device id, such as 0012A')
  .transform((id) => id.replace(/^0+/, '').padStart(5, '0'));
