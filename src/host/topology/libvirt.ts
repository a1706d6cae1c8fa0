// Which libvirt domains name a volume. libvirt's own files are read, so the answer is the same while it is down.
import { XMLParser } from 'fast-xml-parser';
import { z } from 'zod';
import type { Files } from '../machine/machine.ts';

export interface DomainDisk {
  /** The domain's UUID, which is the instance's. */
  instance: string;
  domain: string;
  running: boolean;
  /** The volume id. */
  serial?: string;
  /** The device as Nova named it, with os-brick's link for an encrypted volume decoded. */
  source: string;
}

const UUID = /[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}/gi;
const UNKNOWN_INSTANCE = 'unknown';

const parser = new XMLParser({
  // libvirt allows a backing chain of 200.
  maxNestedTags: 1000,
  ignoreAttributes: false,
  attributeNamePrefix: '',
  parseTagValue: false,
  isArray: (name) => name === 'disk',
});

const disk = z.object({
  serial: z.string().optional(),
  source: z.object({ dev: z.string() }).optional().catch(undefined),
});
const domain = z.object({
  name: z.string(),
  uuid: z.string(),
  devices: z
    .object({ disk: z.array(disk).optional() })
    .or(z.literal(''))
    .optional(),
});
const file = z.object({ domstatus: z.object({ domain }) }).or(z.object({ domain }));

export function domainFiles(files: Files, dirs: string[]): string[] {
  const paths = dirs.flatMap((dir) => files.list(dir).map((name) => `${dir}/${name}`));
  return paths.filter((path) => path.endsWith('.xml'));
}

interface ParsedFile {
  xml: string;
  disks: DomainDisk[];
}

/** By path. Every file is read every time, and an entry is used only for the very same text, so none can be stale. */
let lastParsed = new Map<string, ParsedFile>();

/** The block disks of every domain. */
export function domainDisks(files: Files, dirs: string[]): DomainDisk[] {
  const parsed = new Map<string, ParsedFile>();
  for (const path of domainFiles(files, dirs)) {
    const xml = files.read(path);
    if (xml === undefined) continue;
    const known = lastParsed.get(path);
    parsed.set(path, known?.xml === xml ? known : { xml, disks: disksIn(path, xml) });
  }
  lastParsed = parsed;
  return [...parsed.values()].flatMap(({ disks }) => disks);
}

function disksIn(path: string, xml: string): DomainDisk[] {
  return (parsedDisks(xml) ?? salvagedDisks(path, xml)).map((found) => ({
    ...found,
    instance: found.instance.toLowerCase(),
    serial: found.serial?.toLowerCase(),
    source: /\/os-brick(\+.*)/.exec(found.source)?.[1]?.replaceAll('+', '/') ?? found.source,
  }));
}

/** Undefined for a damaged file. */
function parsedDisks(xml: string): DomainDisk[] | undefined {
  let data: z.infer<typeof file>;
  try {
    // Unless it validates, the parser takes a file that was cut short and drops its end.
    data = file.parse(parser.parse(xml, true));
  } catch {
    return undefined;
  }
  const running = 'domstatus' in data;
  const { name, uuid, devices } = 'domstatus' in data ? data.domstatus.domain : data.domain;
  if (!devices) return [];
  const disks: DomainDisk[] = [];
  for (const { serial, source } of devices.disk ?? []) {
    if (source) disks.push({ instance: uuid, domain: name, running, serial, source: source.dev });
  }
  return disks;
}

/** A damaged file is taken to use every volume and device that its text names, and no other. */
function salvagedDisks(path: string, xml: string): DomainDisk[] {
  const instance = /<uuid>\s*([\w-]+)\s*<\/uuid>/.exec(xml)?.[1] ?? UNKNOWN_INSTANCE;
  const common = { domain: `file ${path}, which is damaged`, running: xml.includes('<domstatus') };
  const disks: DomainDisk[] = [];
  for (const text of xml.split('<disk ')) {
    const source = /<source dev=['"]([^'"]+)['"]/.exec(text)?.[1];
    const serial = /<serial>([\w-]+)<\/serial>/.exec(text)?.[1];
    if (source) disks.push({ ...common, instance, source, serial });
  }
  // A name outside a readable <disk> could mean anything. It protects that volume, but does not make it the instance's.
  const loose = { ...common, instance: UNKNOWN_INSTANCE };
  const isNew = (name: string): boolean =>
    !disks.some(({ serial, source }) => name === serial || source.endsWith(name));
  const serials = (xml.match(UUID) ?? []).filter(isNew).map((serial) => ({ ...loose, serial, source: '' }));
  const sources = (xml.match(/\/dev\/[\w/+.:-]+|\b\w{17,}/g) ?? [])
    .filter(isNew)
    .map((source) => ({ ...loose, source }));
  return [...disks, ...serials, ...sources];
}

/** The kernel's name for a running domain's disk. A shut-off domain's `dm-N` may be anybody's by now. */
export function openDevice(files: Files, { running, source }: DomainDisk): string | undefined {
  return running && source ? (files.link(source) ?? source).split('/').at(-1) : undefined;
}
