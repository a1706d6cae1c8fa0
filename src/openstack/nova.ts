// Nova's API, as far as unmoor uses it.
import { z } from 'zod';
import type { ComputeHost } from '../contract/host-report.ts';
import { uuid } from '../contract/names.ts';
import type { ApiAnswer, ApiCall, KeystoneSession } from './keystone.ts';

const PAGE_SIZE = 1000;

// A server in an unreachable cell comes without these fields, and so fails to parse: "cannot tell" is an error.
const serverSchema = z
  .object({
    id: uuid,
    status: z.string(),
    updated: z.string().nullish(),
    'OS-EXT-STS:vm_state': z.string().nullable(),
    'OS-EXT-STS:task_state': z.string().nullable(),
    'OS-SRV-USG:launched_at': z.string().nullable(),
    'OS-EXT-SRV-ATTR:host': z.string().nullish(),
    'os-extended-volumes:volumes_attached': z.array(z.object({ id: uuid, delete_on_termination: z.boolean() })),
  })
  .transform((server) => ({
    id: server.id,
    status: server.status,
    changedAt: server.updated ?? undefined,
    vmState: server['OS-EXT-STS:vm_state'],
    taskState: server['OS-EXT-STS:task_state'],
    launched: server['OS-SRV-USG:launched_at'] !== null,
    host: server['OS-EXT-SRV-ATTR:host'] ?? undefined,
    deleteOnTermination: new Map(
      server['os-extended-volumes:volumes_attached'].map((volume) => [volume.id, volume.delete_on_termination]),
    ),
  }));

const actionSchema = z
  .object({ action: z.string(), request_id: z.string(), message: z.string().nullish() })
  .transform(({ message, ...action }) => ({ ...action, hasFailed: Boolean(message) }));
const serviceSchema = z.object({
  host: z.string(),
  forced_down: z.boolean().default(false),
  // A service in an unreachable cell has no state.
  state: z.string().default('down'),
  status: z.string().optional(),
});

export type NovaServer = z.infer<typeof serverSchema>;
export type InstanceAction = z.infer<typeof actionSchema>;

/** Whether Nova is in the middle of something with it. A resize is not over until it is confirmed or reverted. */
export function isActing({ taskState, vmState }: NovaServer): boolean {
  return taskState !== null || vmState === 'building' || vmState === 'resized';
}

function conditionOf({ forced_down, state, status }: z.infer<typeof serviceSchema>): ComputeHost['nova'] {
  if (forced_down) return 'forced-down';
  if (state !== 'up') return 'down';
  return status === 'disabled' ? 'disabled' : 'up';
}

export class Nova {
  readonly #session: KeystoneSession;

  constructor(session: KeystoneSession) {
    this.#session = session;
  }

  /** `undefined` means that Nova itself answered 404, as it also does to a user of another project. */
  async server(id: string): Promise<NovaServer | undefined> {
    const answer = await this.#call(`/servers/${id}`);
    return answer.isNotFound(id) ? undefined : answer.read(z.object({ server: serverSchema })).server;
  }

  /** Every project's, by id. It lacks those that are soft-deleted, or in a cell that is down. */
  async servers(): Promise<Map<string, NovaServer>> {
    const found = new Map<string, NovaServer>();
    let marker: string | undefined;
    do {
      const answer = await this.#call('/servers/detail', { query: { all_tenants: 1, limit: PAGE_SIZE, marker } });
      const page = answer.read(z.object({ servers: z.array(serverSchema) })).servers.filter(({ id }) => !found.has(id));
      for (const server of page) found.set(server.id, server);
      marker = page.at(-1)?.id;
    } while (marker);
    return found;
  }

  /** The latest things done to the server, newest first. Nova keeps them after it is deleted. */
  async actions(id: string): Promise<InstanceAction[]> {
    const answer = await this.#call(`/servers/${id}/os-instance-actions`);
    if (answer.isNotFound(id)) return [];
    return answer.read(z.object({ instanceActions: z.array(actionSchema) })).instanceActions;
  }

  /** Nova only accepts the request, as it does a user's. */
  async deleteServer(id: string): Promise<void> {
    const answer = await this.#call(`/servers/${id}`, { method: 'DELETE' });
    if (!answer.isNotFound(id)) answer.expectSuccess();
  }

  async detachVolume(server: string, volume: string): Promise<void> {
    (await this.#call(`/servers/${server}/os-volume_attachments/${volume}`, { method: 'DELETE' })).expectSuccess();
  }

  /** It answers only an admin, who alone sees every project's servers. */
  async computeHosts(host?: string): Promise<z.infer<typeof serviceSchema>[]> {
    const answer = await this.#call('/os-services', { query: { binary: 'nova-compute', host } });
    return answer.read(z.object({ services: z.array(serviceSchema) })).services;
  }

  /** Each compute host once, in the order of their names. */
  async fleet(): Promise<ComputeHost[]> {
    const hosts = new Map((await this.computeHosts()).map((service) => [service.host, conditionOf(service)]));
    const byName = new Intl.Collator('en', { numeric: true });
    return [...hosts].map(([host, nova]) => ({ host, nova })).sort((a, b) => byName.compare(a.host, b.host));
  }

  async isForcedDown(host: string): Promise<boolean> {
    return (await this.computeHosts(host)).some((service) => service.host === host && service.forced_down);
  }

  #call(path: string, call?: ApiCall): Promise<ApiAnswer> {
    return this.#session.call('compute', path, call);
  }
}
