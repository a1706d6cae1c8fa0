// The settings that deploy/temporal gives a cloud's server.
import { readFileSync } from 'node:fs';
import { parse } from 'yaml';

/** test/e2e/bench/fleet.test.ts measures this on a real host worker. */
export const POLLS_PER_HOST = 5;

export function shippedSettings(): Record<string, unknown> {
  const settings = Object.entries(parse(readFileSync('deploy/temporal/dynamic-config.yaml', 'utf8')));
  return Object.fromEntries(settings.map(([key, [{ value }]]) => [key, value]));
}
