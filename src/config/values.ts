// The kinds of value that unmoor.conf holds.
import { resolve } from 'node:path';
import { z } from 'zod';
import { expandHome } from '../util/files.ts';

const UNITS = [
  { symbol: 'ms', ms: 1, spellings: /^(ms|msecs?|milliseconds?)$/ },
  { symbol: 's', ms: 1000, spellings: /^(s|secs?|seconds?|)$/ },
  { symbol: 'min', ms: 60_000, spellings: /^(m|mins?|minutes?)$/ },
  { symbol: 'h', ms: 3_600_000, spellings: /^(h|hrs?|hours?)$/ },
  { symbol: 'd', ms: 86_400_000, spellings: /^(d|days?)$/ },
];

/** Seconds, or a number with a unit; parsed to milliseconds. */
export const duration = z.string().transform((text, context) => {
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?)\s*([a-z]*)$/.exec(text.trim().toLowerCase()) ?? [];
  const ms = UNITS.find(({ spellings }) => spellings.test(unit))?.ms;
  if (amount && ms) return Math.round(Number(amount) * ms);
  context.addIssue({ code: 'custom', message: 'must be seconds, or a number with ms, s, min, h or d' });
  return z.NEVER;
});

/** A duration as it could be written in unmoor.conf, in the largest unit that divides it. */
export function formatDuration(ms: number): string {
  const unit = UNITS.findLast((each) => ms >= each.ms && ms % each.ms === 0);
  return unit ? `${ms / unit.ms} ${unit.symbol}` : `${ms / 1000} s`;
}

/** An option that is unset by default, which can also be said with `none` or `off`. */
export const unlessOff = <T>(value: z.ZodType<T>): z.ZodOptional<z.ZodType<T | undefined>> =>
  z.preprocess((text) => (/^(none|off)$/i.test(String(text)) ? undefined : text), value.optional()).optional();

export const flag = z.stringbool({ error: 'must be true or false' });

export const count = z.coerce.number('must be a number').int('must be a whole number').positive('must be above 0');

const absolute = (text: string): string => resolve(expandHome(text));

export const path = z.string().transform(absolute);

/** A space separates two paths only before a slash, so that a path may contain spaces. */
export function splitPaths(text: string): string[] {
  return text.split(/\s*[,\n]\s*|\s+(?=\/)/).filter(Boolean);
}

/** Where an OpenStack service is configured: files and directories, or its own --config-file and --config-dir. */
export const serviceConfig = z.string().transform((text) => {
  return text.startsWith('--') ? text : splitPaths(text).map(absolute).join(', ');
});

export const list = z.string().transform((text) => text.split(/[\s,]+/).filter(Boolean));

/** `host:port`, with an IPv6 host in brackets. */
export const endpoint = (defaultPort: number): z.ZodType<Endpoint, string> =>
  z.string().transform((text, context) => {
    const [, v6, name, port = defaultPort] = /^(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::(\d+))?$/i.exec(text.trim()) ?? [];
    const host = v6 ?? name;
    const address = v6 ? `[${v6}]:${port}` : `${name}:${port}`;
    if (host && Number(port) < 65536) return { host, port: Number(port), address };
    context.addIssue({ code: 'custom', message: 'must be host:port' });
    return z.NEVER;
  });

export interface Endpoint {
  host: string;
  port: number;
  address: string;
}
