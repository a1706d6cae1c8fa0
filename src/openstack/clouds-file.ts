// Finds a cloud's options where OpenStack's own clients do: clouds.yaml, secure.yaml, clouds-public.yaml and OS_*.
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { parseDocument } from 'yaml';
import { z } from 'zod';
import { InputError, validate } from '../util/errors.ts';
import { readText, untilChanged } from '../util/files.ts';

export interface CloudChoice {
  cloud?: string;
  clouds_file?: string;
}

export type CloudOptions = Record<string, unknown>;

const mapping = z.record(z.string(), z.unknown(), 'must be a mapping');
const cloudEntry = z.preprocess((entry) => entry || {}, z.looseObject({ auth: mapping.optional() }));
const cloudsSchema = z.record(z.string(), cloudEntry, 'must map names to clouds');

const regionEntry = z.preprocess(
  (entry) => (typeof entry === 'string' ? { name: entry.trim() } : entry),
  z.object({ name: z.string('must be text'), values: cloudEntry }, 'must be a name, or have a name and values'),
);
const regionList = z.preprocess(
  (list) => (typeof list === 'string' ? list.split(',') : list),
  z.array(regionEntry, 'must be a list'),
);

/** Gives `undefined` when no cloud is configured, and throws when one is named but not there. */
export function findCloud(
  choice: CloudChoice,
  env: NodeJS.ProcessEnv,
): { options: CloudOptions; source: string } | undefined {
  const variables = Object.entries(env).filter(([name]) => name.startsWith('OS_'));
  const fromEnv = normalized(Object.fromEntries(variables.map(([name, value]) => [name.slice(3), value])));
  if (!choice.cloud && !choice.clouds_file && fromEnv.auth_url) {
    return { options: fromEnv, source: 'the OS_* variables' };
  }

  const dirs = [
    '.',
    join(env.XDG_CONFIG_HOME || join(env.HOME || homedir(), '.config'), 'openstack'),
    '/etc/openstack',
  ];
  const file = choice.clouds_file ?? (env.OS_CLIENT_CONFIG_FILE || findFile('clouds', dirs));
  if (!file) {
    if (!choice.cloud) return undefined;
    throw new InputError(`cloud "${choice.cloud}" is named, but ${dirs.join(', ')} have no clouds.yaml`);
  }
  const clouds = readClouds(file, 'clouds');
  const names = [...clouds.keys()];
  const name = choice.cloud?.trim() ?? (names.length === 1 ? names[0] : undefined);
  if (name === undefined && !choice.clouds_file) return undefined;
  if (name === undefined || !clouds.has(name)) {
    throw new InputError(
      `${file}: OS_CLOUD or [openstack] cloud must name one of its clouds: ${names.join(', ') || 'it has none'}`,
    );
  }
  const source = `${file}, cloud "${name}"`;
  const nearby = [dirname(file), ...dirs];
  const secureFile = env.OS_CLIENT_SECURE_FILE || findFile('secure', nearby);
  const secrets = secureFile ? readClouds(secureFile, 'clouds').get(name) : undefined;
  const own = { ...clouds.get(name), ...secrets };
  // Horizon's clouds.yaml leaves the password out, for the user to supply.
  const options = { password: fromEnv.password, ...profileOf(own, nearby, source), ...own };
  return { options: inRegion(options, env.OS_REGION_NAME, source), source };
}

/** `cloud` is the older name of `profile`. */
function profileOf(
  { profile, cloud, auth_url }: CloudOptions,
  dirs: string[],
  source: string,
): CloudOptions | undefined {
  const name = profile ?? cloud;
  if (name === undefined) return undefined;
  const file = findFile('clouds-public', dirs);
  const found = file ? readClouds(file, 'public-clouds').get(String(name)) : undefined;
  if (found || auth_url) return found;
  throw new InputError(`${source}: its profile is in no clouds-public.yaml. Put it in one, or set auth_url.`);
}

/** As in the `openstack` client: the wanted region, which must be among any that are listed, or else the first. */
function inRegion(options: CloudOptions, wanted: string | undefined, source: string): CloudOptions {
  const regions = validate(regionList, options.regions ?? options.region_name ?? [], `${source}: regions`);
  if (regions.length === 0) return { ...options, region_name: wanted || undefined };
  // Without `regions`, `region_name` is itself the list.
  const configured = options.regions && typeof options.region_name === 'string' ? options.region_name : undefined;
  const chosen = wanted || configured;
  const region = chosen ? regions.find(({ name }) => name === chosen) : regions[0];
  if (!region) {
    const names = regions.map(({ name }) => name).join(', ');
    throw new InputError(
      `${source}: ${wanted ? 'OS_REGION_NAME' : 'region_name'} is ${chosen}, but the cloud has only ${names}`,
    );
  }
  return { ...options, ...flattened(region.values), region_name: region.name };
}

function findFile(stem: string, dirs: string[]): string | undefined {
  return dirs.flatMap((dir) => ['yaml', 'yml', 'json'].map((ext) => join(dir, `${stem}.${ext}`))).find(existsSync);
}

const parsed = untilChanged<Map<string, CloudOptions>>();

function readClouds(file: string, key: 'clouds' | 'public-clouds'): Map<string, CloudOptions> {
  return parsed(`${key} ${file}`, [file], () => parseClouds(file, key));
}

/** Every value is read as text, so that a password of digits keeps its zeros. */
function parseClouds(file: string, key: string): Map<string, CloudOptions> {
  const lines = readText(file).replace(/\r\n?/g, '\n');
  const document = parseDocument(lines, { schema: 'failsafe', merge: true, uniqueKeys: false });
  // The parser's own messages quote the text, which may be a password.
  const [fault] = [...document.errors, ...document.warnings];
  if (fault) {
    const kind = fault.code.toLowerCase().replaceAll('_', ' ');
    throw new InputError(`${file}, line ${fault.linePos?.[0].line}: not valid YAML (${kind})`);
  }
  let content: unknown;
  try {
    content = document.toJS();
  } catch {
    throw new InputError(`${file}: an alias cannot be resolved; quote any value that starts with *`);
  }
  const top = validate(z.looseObject({}, `must be a mapping with the key "${key}"`), content || { [key]: {} }, file);
  const clouds = validate(cloudsSchema, top[key], `${file}: ${key}`);
  return new Map(Object.entries(clouds).map(([name, entry]) => [name, flattened(entry)]));
}

function flattened(entry: z.infer<typeof cloudEntry>): CloudOptions {
  return normalized({ ...entry, ...entry.auth });
}

function normalized(options: CloudOptions): CloudOptions {
  const given = Object.entries(options).filter(([, value]) => !/^(|~|null|undefined)$/.test(String(value)));
  return Object.fromEntries(given.map(([name, value]) => [name.toLowerCase().replaceAll('-', '_'), value]));
}
