// Finds and merges an OpenStack service's configuration files, as oslo.config does.
import { existsSync, readdirSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { parseArgs } from 'node:util';
import { InputError } from '../util/errors.ts';
import { readPlainFile, unreadable } from '../util/files.ts';
import { type Ini, parseIni, sectionKey } from './ini.ts';
import { splitPaths } from './values.ts';

export interface OsloService {
  project: string;
  program: string;
}

export const CINDER_VOLUME: OsloService = { project: 'cinder', program: 'cinder-volume' };
export const NOVA_COMPUTE: OsloService = { project: 'nova', program: 'nova-compute' };

/** Takes paths as the service would name them, so a caller can look inside a container. */
export interface FileAccess {
  exists(path: string): boolean;
  /** The names in a directory. */
  list(dir: string): string[];
  read(file: string): string;
}

const localFiles: FileAccess = {
  exists: existsSync,
  read: readPlainFile,
  list(dir) {
    try {
      return readdirSync(dir);
    } catch (error) {
      throw unreadable(dir, error);
    }
  },
};

interface Source {
  kind: 'config-file' | 'config-dir';
  path: string;
}

/** The files that a service started with `args` reads, in order. The last value of an option wins. */
export function filesOfProcess(service: OsloService, args: string[], access: FileAccess = localFiles): string[] {
  return expand(service, sourcesIn(args), [`/etc/${service.project}`, '/etc'], access);
}

/**
 * The files that a setting such as `cinder_conf` stands for. The main file alone means a service started without
 * arguments. Anything else stands for --config-file and --config-dir. Default files are looked for beside the first.
 */
export function filesOfSetting(service: OsloService, setting: string): string[] {
  const sources = sourcesOf(setting);
  const [first] = sources;
  if (!first) throw new InputError(`"${setting}" names no --config-file or --config-dir`);
  const home = [dirname(first.path)];
  if (first.path !== setting || basename(first.path) !== `${service.project}.conf`) {
    return expand(service, sources, home, localFiles);
  }
  const found = expand(service, [], home, localFiles);
  // With nothing found, reading the main file reports why.
  return found.length > 0 ? found : [first.path];
}

/** Whether any of what a setting names is on this machine. */
export function isPresent(setting: string): boolean {
  return sourcesOf(setting).some(({ path }) => existsSync(path) || existsSync(`${path}.d`));
}

/** `environment` is the service's own, whose OS_SECTION__OPTION variables outrank its files. */
export function mergeFiles(files: string[], access: FileAccess = localFiles, environment: NodeJS.ProcessEnv = {}): Ini {
  const merged: Ini = new Map();
  const sectionOf = (name: string): Map<string, string[]> => {
    const section = merged.get(name) ?? new Map<string, string[]>();
    merged.set(name, section);
    return section;
  };
  for (const file of files) {
    for (const [name, options] of parseIni(access.read(file), file)) {
      const section = sectionOf(name);
      for (const [option, values] of options) section.set(option, [...(section.get(option) ?? []), ...values]);
    }
  }
  for (const [variable, value = ''] of Object.entries(environment)) {
    const [, name, option] = /^OS_([^a-z]+?)__([^a-z]+)$/.exec(variable) ?? [];
    if (name && option) sectionOf(sectionKey(name)).set(option.toLowerCase(), [value]);
  }
  return merged;
}

/** The merged configuration that a setting stands for. */
export function readSetting(service: OsloService, setting: string): Ini {
  return mergeFiles(filesOfSetting(service, setting));
}

function sourcesOf(setting: string): Source[] {
  if (setting.startsWith('--')) return sourcesIn(setting.split(/\s+/));
  return splitPaths(setting).map((path) => ({ kind: isDirectory(path) ? 'config-dir' : 'config-file', path }));
}

function isDirectory(path: string): boolean {
  return existsSync(path) && statSync(path).isDirectory();
}

function sourcesIn(args: string[]): Source[] {
  const options = { 'config-file': { type: 'string' }, 'config-dir': { type: 'string' } } as const;
  const sources: Source[] = [];
  for (const token of parseArgs({ args, options, strict: false, tokens: true }).tokens) {
    if (token.kind !== 'option' || !token.value) continue;
    const { name, value } = token;
    if (name === 'config-file' || name === 'config-dir') sources.push({ kind: name, path: value });
  }
  return sources;
}

/** Each kind has defaults, which apply unless one of that kind is given, and come before all that is given. */
function expand({ project, program }: OsloService, given: Source[], homes: string[], access: FileAccess): string[] {
  const firstExisting = (name: string): string | undefined =>
    homes.map((home) => join(home, name)).find((path) => access.exists(path));
  const defaults = (kind: Source['kind'], suffix: string): Source[] => {
    if (given.some((source) => source.kind === kind)) return [];
    return [project, program]
      .map((stem) => firstExisting(stem + suffix))
      .filter((path) => path !== undefined)
      .map((path) => ({ kind, path }));
  };
  const inDirectory = (dir: string): string[] =>
    access
      .list(dir)
      .filter((name) => name.endsWith('.conf') && !name.startsWith('.'))
      .sort()
      .map((name) => join(dir, name));
  const sources = [...defaults('config-file', '.conf'), ...defaults('config-dir', '.conf.d'), ...given];
  return sources.flatMap(({ kind, path }) => (kind === 'config-dir' ? inDirectory(path) : [path]));
}
