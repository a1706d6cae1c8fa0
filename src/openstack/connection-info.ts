// Cinder's and Nova's `connection_info`, reduced to what a detach needs. CHAP secrets are never copied out of it.
import { z } from 'zod';
import { ENCRYPTED_LINK, IQN, MAX_PATHS, MAX_VOLUMES, uuid, wwid } from '../contract/names.ts';
import { canonicalPortal } from '../contract/portal.ts';
import type { Address, VolumeRequest } from '../contract/volume.ts';
import { InputError, validate } from '../util/errors.ts';

type IscsiPort = { transport: 'iscsi'; portal: string; iqn: string };
type FcPort = { transport: 'fc'; wwpn: string };

const FLAT_SPACE = 16384;
const SHOW_ATTACHMENT = 'openstack --os-volume-api-version 3.27 volume attachment show ID -f json';
const REPR_TO_JSON = "python3 -c 'import ast, json, sys; print(json.dumps(ast.literal_eval(sys.stdin.read())))'";

const many = <T>(item: z.ZodType<T>): z.ZodType<T[] | null | undefined> =>
  z.array(item, 'must be a list').max(MAX_PATHS).nullish();

const blankIsAbsent = <T>(item: z.ZodType<T>): z.ZodType<T | undefined> =>
  z.preprocess((value) => (value === '' || value === null ? undefined : value), item.optional());

const lun = z.preprocess(
  (value) => (typeof value === 'string' && /^\s*\d+\s*$/.test(value) ? Number(value) : value),
  z.uint32('must be a LUN number'),
);

const portal = z
  .string('must be a portal')
  .transform(canonicalPortal)
  .pipe(z.string('must be a portal, such as 192.0.2.1:3260'));

// PowerMax appends the port group's tag to the singular name.
const iqn = z
  .string('must be an iSCSI name')
  .trim()
  .transform((name) => name.replace(/,t,0x[0-9a-f]+$/i, ''))
  .pipe(z.string().regex(IQN, 'must be an iSCSI name'));

const wwpn = z
  .string('must be a WWPN')
  .transform((name) => name.trim().toLowerCase().replace(/^0x|:/g, ''))
  .pipe(z.string().regex(/^[0-9a-f]{16}$/, 'must be a WWPN of 16 hex digits'));

const common = z.object({
  volume_id: blankIsAbsent(uuid),
  target_lun: lun.nullish(),
  target_luns: many(lun),
  addressing_mode: z.enum(['SAM', 'transparent', 'SAM2', 'SAM3-flat']).nullish(),
  device_path: z.string().nullish(),
  multipath_id: blankIsAbsent(wwid),
  scsi_wwn: blankIsAbsent(wwid),
});

const iscsi = z.object({
  target_portal: portal.nullish(),
  target_iqn: iqn.nullish(),
  target_portals: many(portal),
  target_iqns: many(iqn),
});

const fibreChannel = z.object({
  target_wwn: z.preprocess((value) => (typeof value === 'string' ? [value] : value), many(wwpn)),
  target_wwns: many(wwpn),
});

const envelope = z.object(
  {
    driver_volume_type: z
      .string('must be iscsi or fibre_channel')
      .trim()
      .toLowerCase()
      .pipe(z.enum(['iscsi', 'iser', 'fibre_channel'], 'must be iscsi or fibre_channel')),
    data: z.looseObject({}).optional(),
    volume_id: blankIsAbsent(uuid),
    serial: blankIsAbsent(uuid),
    multiattach: z.boolean().nullish(),
  },
  'must be a connection_info object',
);

/** Parses one `connection_info`, flat or nested. `source` names it in errors. */
export function parseConnectionInfo(value: unknown, source = 'connection_info'): VolumeRequest {
  const outer = validate(envelope, value, source);
  const inner = outer.data ?? value;
  const where = outer.data ? `${source}: data` : source;
  const data = validate(common, inner, where);
  const isFc = outer.driver_volume_type === 'fibre_channel';
  const ports = isFc ? fcPorts(inner, where) : iscsiPorts(inner, where);
  const path = data.device_path ?? '';
  return {
    volumeId: data.volume_id ?? outer.volume_id ?? outer.serial,
    wwid: data.multipath_id ?? data.scsi_wwn ?? wwidInPath(path),
    addresses: addressesOf(ports, data, { isFc, where }),
    multiattach: outer.multiattach || undefined,
    encryptedLink: ENCRYPTED_LINK.test(path) ? path : undefined,
  };
}

function wwidInPath(devicePath: string): string | undefined {
  const name = /(?:mpath-|scsi-|mapper[/+])(\w+)$/.exec(devicePath)?.[1];
  return wwid.safeParse(name).data;
}

/** Pairs each target port with its LUN, numbered as Linux numbers it. */
function addressesOf(
  ports: (IscsiPort | FcPort)[],
  data: z.infer<typeof common>,
  { isFc, where }: { isFc: boolean; where: string },
): Address[] {
  // Drivers leave the key out for LUN 0. A null is a number that got lost, and LUN 0 would be another volume.
  if (data.target_lun === null && !data.target_luns?.length) throw new InputError(`${where}: target_lun is null`);
  const luns = data.target_luns?.length ? data.target_luns : [data.target_lun ?? 0];
  const oneForAll = !data.target_luns?.length || (isFc && luns.length === 1);
  if (!oneForAll && luns.length !== ports.length) {
    throw new InputError(`${where}: target_luns has ${luns.length} entries for ${ports.length} targets`);
  }
  return ports.map((port, index): Address => {
    const number = luns[oneForAll ? 0 : index] ?? 0;
    const flat = data.addressing_mode === 'SAM3-flat' || (data.addressing_mode === 'SAM2' && number >= 256);
    return { ...port, lun: flat ? number + FLAT_SPACE : number };
  });
}

/** Parses a file's text: one volume or a list, each a `connection_info` or a record that holds one. */
export function parseConnectionInfoFile(text: string, source: string): VolumeRequest[] {
  const document = parseJson(text, source);
  const value = isObject(document) ? (document.attachments ?? document) : document;
  if (!Array.isArray(value)) return [parseRecord(value, source)];
  if (value.length === 0) throw new InputError(`${source}: the list is empty`);
  if (value.length > MAX_VOLUMES) throw new InputError(`${source}: more than ${MAX_VOLUMES} volumes`);
  return value.map((entry, index) => parseRecord(entry, `${source}[${index}]`));
}

/** Takes Cinder's attachment as its API or the `openstack` client prints it, and a row of Nova's or Cinder's database. */
function parseRecord(value: unknown, source: string): VolumeRequest {
  if (typeof value === 'string') return parseRecord(parseJson(value, source), source);
  if (!isObject(value) || 'driver_volume_type' in value) return parseConnectionInfo(value, source);
  if (isObject(value.attachment)) return parseRecord(value.attachment, `${source}: attachment`);

  const volumeId = value.volume_id ?? value['Volume ID'];
  const key = ['connection_info', 'Properties'].find((name) => name in value);
  if (!key) {
    if (volumeId === undefined || 'target_lun' in value) return parseConnectionInfo(value, source);
    throw new InputError(`${source}: it has no connection_info. Get it with: ${SHOW_ATTACHMENT}`);
  }
  const where = `${source}: ${key}`;
  const held = value[key];
  const info = typeof held === 'string' && held.trim() ? parseJson(held, where) : held;
  if (!info || Object.keys(info).length === 0) {
    throw new InputError(`${where} is empty: the attachment was never completed, or only an admin may see it`);
  }
  const attachment = parseConnectionInfo(info, where);
  const named = validate(blankIsAbsent(uuid), volumeId, `${source}: volume id`);
  return { ...attachment, volumeId: attachment.volumeId ?? named };
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

function parseJson(text: string, source: string): unknown {
  if (!text.trim()) throw new InputError(`${source}: not valid JSON: it is empty`);
  try {
    return JSON.parse(text);
  } catch (error) {
    if (/\{\s*u?'\w+'\s*:|"\s*:\s*(True|False|None)\b/.test(text)) {
      throw new InputError(
        `${source}: this is a Python repr, as in Nova's log, and not JSON. Convert the part from { to } with: ${REPR_TO_JSON}`,
      );
    }
    if (/^\s*\+-+\+/.test(text)) throw new InputError(`${source}: this is a table, not JSON. Use: ${SHOW_ATTACHMENT}`);
    // The parser's own message quotes the text, which may hold a CHAP secret.
    const position = /position (\d+)/.exec(String(error))?.[1];
    const line = position ? ` (line ${text.slice(0, Number(position)).split('\n').length})` : '';
    throw new InputError(`${source}: not valid JSON${line}`);
  }
}

function iscsiPorts(value: unknown, where: string): IscsiPort[] {
  const data = validate(iscsi, value, where);
  const portals = data.target_portals ?? [];
  const iqns = data.target_iqns ?? [];
  if (portals.length > 0 && iqns.length > 0) {
    if (portals.length !== iqns.length) {
      throw new InputError(
        `${where}: target_iqns has ${iqns.length} entries, but target_portals has ${portals.length}`,
      );
    }
    return portals.map((each, index) => ({ transport: 'iscsi', portal: each, iqn: iqns[index] ?? '' }));
  }
  if (!data.target_portal) {
    const missing = portals.length > 0 ? 'target_iqns' : 'target_portal';
    throw new InputError(`${where}: ${missing} is missing`);
  }
  if (!data.target_iqn) throw new InputError(`${where}: target_iqn is missing`);
  return [{ transport: 'iscsi', portal: data.target_portal, iqn: data.target_iqn }];
}

function fcPorts(value: unknown, where: string): FcPort[] {
  const data = validate(fibreChannel, value, where);
  const ports = data.target_wwns?.length ? data.target_wwns : data.target_wwn;
  if (!ports?.length) throw new InputError(`${where}: target_wwn is missing`);
  return ports.map((each) => ({ transport: 'fc', wwpn: each }));
}
