import type { Machine } from '../machine/machine.ts';

export type MultipathdReply =
  | { kind: 'ok'; text: string }
  | { kind: 'failed'; text: string }
  /** It has not answered, and may still carry the command out. */
  | { kind: 'slow' }
  | { kind: 'absent' };

/**
 * Up to 0.9.7 a failure is a bare `fail` and a timeout a bare `timeout`, for which the CLI exits 0. From 0.9.8 a
 * reason follows `fail`, and the CLI prints only the reason and exits 1.
 */
export function parseReply(text: string, exitCode = 0): MultipathdReply {
  if (/^(fail\n)?(timeout|error (-?\d+ )?receiving packet)/.test(text)) return { kind: 'slow' };
  if (/^fail\n/.test(text)) return { kind: 'failed', text: text.slice('fail\n'.length).trim() };
  // Old daemons answer a command that they don't know with their help text.
  if (/^multipath-tools v|^permission deny/m.test(text)) return { kind: 'failed', text: text.trim() };
  if (exitCode === 0) return { kind: 'ok', text };
  return /^$|connect/.test(text.trim()) ? { kind: 'absent' } : { kind: 'failed', text: text.trim() };
}

/** Through the socket, or else the CLI, which in a container may be a wrapper that runs beside the daemon. */
export async function askMultipathd(machine: Machine, command: string): Promise<MultipathdReply> {
  const reply = await machine.probe('multipathd', command);
  if (reply !== null) return parseReply(reply);
  const { exitCode, output } = await machine.probe('multipathdCli', command);
  return exitCode === undefined && output !== 'timeout\n' ? { kind: 'absent' } : parseReply(output, exitCode);
}

export const SHOW_PATHS = 'show paths raw format "%d %w"';

/** A row of SHOW_PATHS. */
export interface ListedPath {
  name: string;
  wwid: string;
}

export function parsePaths(text: string): ListedPath[] {
  return [...text.matchAll(/^(sd[a-z]+) +(\S+)/gm)].map(([, name = '', wwid = '']) => ({ name, wwid }));
}
