// The kinds of value that unmoor.conf holds.
import { resolve } from 'node:path';
import { z } from 'zod';

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const DURATION = /^(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)?$/i;

/** Seconds, or a number with a unit; parsed to milliseconds. */
export const duration = z
  .string()
  .trim()
  .regex(DURATION, 'must be seconds, or a number with ms, s, m, h or d')
  .transform((text) => {
    const [, amount, unit = 's'] = DURATION.exec(text) ?? [];
    return Math.round(Number(amount) * (UNIT_MS[unit.toLowerCase()] ?? 0));
  });

export const flag = z.stringbool({ error: 'must be true or false' });

export const count = z.coerce.number('must be a number').int().positive();

export const path = z.string().transform((text) => resolve(text));

/** A space divides two paths only before a slash, so that a path may hold one. */
export function splitPaths(text: string): string[] {
  return text.split(/\s*[,\n]\s*|\s+(?=\/)/).filter(Boolean);
}

/** Where an OpenStack service is configured: files and directories, or its own --config-file and --config-dir. */
export const serviceConfig = z.string().transform((text) => {
  if (text.startsWith('--')) return text;
  return splitPaths(text)
    .map((each) => resolve(each))
    .join(', ');
});

export const list = z.string().transform((text) => text.split(/[\s,]+/).filter(Boolean));

/** `host:port`, with an IPv6 host in brackets. */
export const endpoint = (defaultPort: number): z.ZodType<Endpoint, string> =>
  z.string().transform((text, context) => {
    const [, v6, name, port = defaultPort] = /^(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::(\d+))?$/i.exec(text.trim()) ?? [];
    const host = v6 ?? name;
    if (host && Number(port) < 65536) return { host, port: Number(port), address: `${v6 ? `[${v6}]` : host}:${port}` };
    context.addIssue({ code: 'custom', message: 'must be host:port' });
    return z.NEVER;
  });

export interface Endpoint {
  host: string;
  port: number;
  address: string;
}

export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d+){3}|::1)$/i.test(host);
}
