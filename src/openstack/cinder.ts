// Cinder's API, as far as unmoor uses it.
import { type ZodType, z } from 'zod';
import { uuid } from '../contract/names.ts';
import type { ApiAnswer, ApiCall, KeystoneSession } from './keystone.ts';

const PAGE_SIZE = 1000;
const POOLS = '/scheduler-stats/get_pools';

/** A PowerMax pool is named `<service level>+<SRP>+<array serial>`. */
function arrayOf(pool: string | null | undefined): string | undefined {
  return /\+(\d{12})$/.exec(pool ?? '')?.[1];
}

export interface Replication {
  remoteDevice?: string;
  remoteArray?: string;
  group?: string;
}

const plainName = z.string().regex(/^[\w.-]{1,64}$/);

/** Users can edit the metadata, so it is good only for a message. */
function replicationOf(status: string | null | undefined, metadata: unknown): Replication | undefined {
  if (status !== 'enabled' && status !== 'failed-over') return undefined;
  const name = (key: string): string | undefined => plainName.safeParse(Object(metadata)[key]).data;
  return { remoteDevice: name('R2-DeviceID'), remoteArray: name('R2-ArrayID'), group: name('RDFG-Label') };
}

function arraysIn(pools: ApiAnswer): string[] {
  const schema = z.object({ pools: z.array(z.object({ name: z.string() })) });
  const serials = pools.read(schema).pools.map(({ name }) => arrayOf(name));
  return [...new Set(serials.filter((serial) => serial !== undefined))];
}

/** Cinder's times are in UTC, but do not say so. */
const utcTime = z
  .string()
  .transform((time) => Date.parse(/(Z|[+-]\d\d:\d\d)$/.test(time) ? time : `${time}Z`))
  .nullish();

const volumeSchema = z
  .object({
    id: uuid,
    status: z.string(),
    name: z.string().nullish(),
    size: z.number().nullish(),
    created_at: utcTime,
    updated_at: utcTime,
    migration_status: z.string().nullish(),
    multiattach: z.boolean().nullish(),
    attachments: z.array(z.object({ attachment_id: uuid, host_name: z.string().nullish() })),
    group_id: z.string().nullish(),
    replication_status: z.string().nullish(),
    metadata: z.record(z.string(), z.unknown()).nullish(),
    'os-vol-tenant-attr:tenant_id': z.string().nullish(),
    'os-vol-host-attr:host': z.string().nullish(),
    'os-vol-mig-status-attr:name_id': uuid.nullish(),
  })
  .transform((volume) => ({
    id: volume.id,
    status: volume.status,
    project: volume['os-vol-tenant-attr:tenant_id'] ?? undefined,
    gigabytes: volume.size ?? undefined,
    /** In milliseconds since the epoch, by Cinder's clock. Not a number if Cinder does not say. */
    changedAt: volume.updated_at ?? volume.created_at ?? Number.NaN,
    migrating: /^(starting|migrating|completing|deleting|target:)/.test(volume.migration_status ?? ''),
    /** Cinder has made it only to back another volume up. */
    backupCopy: /^backup-vol-[0-9a-f-]{36}$/.test(volume.name ?? ''),
    failedOver: volume.replication_status === 'failed-over',
    multiattach: volume.multiattach ?? false,
    /** The hosts of completed attachments, by attachment id. */
    hosts: new Map(volume.attachments.map(({ attachment_id, host_name }) => [attachment_id, host_name])),
    /** `host@backend#pool` */
    pool: volume['os-vol-host-attr:host'] ?? undefined,
    groupId: volume.group_id ?? undefined,
    replication: replicationOf(volume.replication_status, volume.metadata),
    /** Unset for a volume on another kind of storage, or on none. */
    array: arrayOf(volume['os-vol-host-attr:host']),
    /** After a migration, the id that the volume's device is named for. */
    nameId: volume['os-vol-mig-status-attr:name_id'] ?? undefined,
  }));

const attachmentSchema = z.object({
  id: uuid,
  volume_id: uuid,
  instance: z.string().nullish(),
  /** May hold a CHAP secret. Empty while the attachment is only reserved. */
  connection_info: z.record(z.string(), z.unknown()).nullish(),
});

export type CinderVolume = z.infer<typeof volumeSchema>;
export type Attachment = z.infer<typeof attachmentSchema>;

export class Cinder {
  readonly #session: KeystoneSession;
  readonly #serviceSession: KeystoneSession;

  constructor(session: KeystoneSession, serviceSession: KeystoneSession = session) {
    this.#session = session;
    this.#serviceSession = serviceSession;
  }

  /** The arrays that this Cinder has pools on. It answers only an admin, who alone sees every project's volumes. */
  async arrays(): Promise<string[]> {
    return arraysIn(await this.#call(POOLS));
  }

  /** Like `arrays`, but `undefined` for a user who is no admin. */
  async arraysIfAdmin(): Promise<string[] | undefined> {
    const answer = await this.#call(POOLS);
    return answer.status === 403 ? undefined : arraysIn(answer);
  }

  /** `undefined` means that Cinder itself answered 404, as it also does to a user of another project. */
  async volume(id: string): Promise<CinderVolume | undefined> {
    const answer = await this.#call(`/volumes/${id}`);
    return answer.isNotFound(id) ? undefined : answer.read(z.object({ volume: volumeSchema })).volume;
  }

  volumes(filter: { status?: string; _name_id?: string }): Promise<CinderVolume[]> {
    return this.#list('volumes', volumeSchema, filter);
  }

  attachments(filter: { instance_id?: string; volume_id?: string; attached_host?: string }): Promise<Attachment[]> {
    return this.#list('attachments', attachmentSchema, filter);
  }

  /** Unmaps the volume from the attachment's host. While Nova lists the attachment, only a service may do that. */
  async deleteAttachment(id: string): Promise<'deleted' | 'needs-service-token'> {
    const send = (serviceToken?: string): Promise<ApiAnswer> =>
      this.#call(`/attachments/${id}`, { method: 'DELETE', serviceToken });
    let answer = await send();
    if (answer.status === 409) {
      answer = await send(await this.#serviceSession.freshToken());
      if (answer.status === 409 || answer.status === 401) return 'needs-service-token';
    }
    if (!answer.isNotFound(id)) answer.read(z.object({ attachments: z.array(z.unknown()) }));
    return 'deleted';
  }

  /** Gives Cinder's reason if it refuses. `force` skips only its check of the status. */
  async deleteVolume(id: string, force: boolean): Promise<string | undefined> {
    const answer = await this.#call(`/volumes/${id}`, { method: 'DELETE', query: force ? { force: 'true' } : {} });
    if (answer.status === 400) return answer.fault;
    if (!answer.isNotFound(id)) answer.expectSuccess();
    return undefined;
  }

  /** Changes only Cinder's database. */
  async resetStatus(id: string, status: string): Promise<void> {
    const body = { 'os-reset_status': { status } };
    (await this.#call(`/volumes/${id}/action`, { method: 'POST', body })).expectSuccess();
  }

  // Attachment lists carry no "next" link and a cloud may cap pages at any size, so only an empty page ends a list.
  async #list<T extends { id: string }>(kind: string, schema: ZodType<T>, filter: ApiCall['query']): Promise<T[]> {
    const found = new Map<string, T>();
    for (;;) {
      const marker = [...found.keys()].at(-1);
      const answer = await this.#call(`/${kind}/detail`, {
        query: { ...filter, all_tenants: 1, limit: PAGE_SIZE, marker },
      });
      if (marker && answer.isNotFound(marker)) {
        // That row has been deleted since, so the list goes on from the one before it.
        found.delete(marker);
        continue;
      }
      const rows = answer.read(z.object({ [kind]: z.array(schema) }))[kind] ?? [];
      const page = rows.filter(({ id }) => !found.has(id));
      if (page.length === 0) return [...found.values()];
      for (const row of page) found.set(row.id, row);
    }
  }

  #call(path: string, call?: ApiCall): Promise<ApiAnswer> {
    return this.#session.call('block-storage', path, call);
  }
}
