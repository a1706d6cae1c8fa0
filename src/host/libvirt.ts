// Which libvirt domains name a volume. libvirt's own files are read, so the answer is the same while it is down.
import { XMLParser } from 'fast-xml-parser';
import { z } from 'zod';
import type { Files } from './machine.ts';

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

const parser = new XMLParser({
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

/** The block disks of every domain whose definition passes `mentions`. A file that can't be understood throws. */
export function domainDisks(files: Files, dirs: string[], mentions: (xml: string) => boolean): DomainDisk[] {
  const paths = dirs.flatMap((dir) =>
    files.list(dir).flatMap((name) => (name.endsWith('.xml') ? `${dir}/${name}` : [])),
  );
  return paths.flatMap((path) => {
    const xml = files.read(path);
    if (xml === undefined || !mentions(xml.toLowerCase())) return [];
    const { data } = file.safeParse(parser.parse(xml));
    if (!data) throw new Error(`cannot tell which volumes ${path} uses: it is no libvirt domain`);
    const running = 'domstatus' in data;
    const { name, uuid, devices } = running ? data.domstatus.domain : data.domain;
    return (devices ? (devices.disk ?? []) : []).flatMap(({ serial, source }) =>
      source
        ? [
            {
              instance: uuid.toLowerCase(),
              domain: name,
              running,
              serial: serial?.toLowerCase(),
              source: /\/os-brick(\+.*)/.exec(source.dev)?.[1]?.replaceAll('+', '/') ?? source.dev,
            },
          ]
        : [],
    );
  });
}

/** The kernel's name for a running domain's disk. A shut-off domain's `dm-N` may be anybody's by now. */
export function openDevice(files: Files, { running, source }: DomainDisk): string | undefined {
  return running ? (files.link(source) ?? source).split('/').at(-1) : undefined;
}
