// What a simulated Nova and Cinder have in their databases.
import { randomUUID } from 'node:crypto';

export interface SimVolume {
  id: string;
  status: string;
  /** Cinder's `host@backend#pool`. */
  pool: string;
  name?: string;
  /** In milliseconds since the epoch. */
  updatedAt?: number;
  migrationStatus?: string;
  nameId?: string;
  project?: string;
  multiattach?: boolean;
  hasSnapshots?: boolean;
  groupId?: string;
  replicationStatus?: string;
  metadata?: Record<string, string>;
}

export interface SimAttachment {
  id: string;
  volumeId: string;
  instance: string;
  status: 'reserved' | 'attaching' | 'attached';
  host?: string;
  connectionInfo?: object;
}

/** Nova's status, vm_state and task_state, whether it launched, and its actions from the newest. */
export const SITUATIONS = {
  active: ['ACTIVE', 'active', null, true, ['create']],
  stopped: ['SHUTOFF', 'stopped', null, true, ['stop', 'create']],
  migrating: ['MIGRATING', 'active', 'migrating', true, ['live-migration', 'create']],
  shelved: ['SHELVED_OFFLOADED', 'shelved_offloaded', null, true, ['shelve', 'create']],
  building: ['BUILD', 'building', 'spawning', false, ['create']],
  'failed-build': ['ERROR', 'error', null, false, ['create']],
  'failed-reboot': ['ERROR', 'error', null, true, ['reboot', 'create']],
  deleting: ['ACTIVE', 'active', 'deleting', true, ['delete', 'create']],
  'failed-delete': ['ERROR', 'error', null, true, ['delete', 'create']],
  'soft-deleted': ['SOFT_DELETED', 'soft-delete', null, true, ['delete', 'create']],
} as const;

export interface SimServer {
  id: string;
  situation: keyof typeof SITUATIONS;
  /** Nova clears it when a build fails. */
  host?: string;
  /** Overrides the situation's actions. */
  actions?: string[];
  /** The request ids of the actions that ended in an error. */
  failedRequests?: string[];
  /** Nova's block device mappings, by volume id. */
  mappings: Map<string, { attachmentId: string; deleteOnTermination: boolean }>;
}

/** The array behind Cinder's driver. */
export interface SimStorage {
  unmap(attachment: SimAttachment): Promise<void> | void;
  /** A throw leaves the volume in `error_deleting`. */
  delete(volume: SimVolume): Promise<void> | void;
}

/** nova-compute's disconnect of these volumes. A throw fails the operation. */
export type SimDisconnect = (call: {
  operation: 'delete' | 'detach';
  instance: string;
  volumeIds: string[];
  requestId: string;
}) => Promise<void>;

export function poolOn(array: string): string {
  return `controller@powermax#Diamond+SRP_1+${array}`;
}

export class SimCloud {
  readonly volumes = new Map<string, SimVolume>();
  readonly attachments = new Map<string, SimAttachment>();
  readonly servers = new Map<string, SimServer>();
  /** Servers that Nova has deleted, whose actions it still lists. */
  readonly deleted = new Map<string, SimServer>();
  readonly computeHosts = new Set(['compute-1']);
  readonly forcedDown = new Set<string>();
  pools = [poolOn('000197800123')];
  /** Cinder's `osapi_max_limit`. */
  maxPage = 1000;
  storage: SimStorage = { unmap: () => undefined, delete: () => undefined };
  disconnect: SimDisconnect = async () => undefined;

  addVolume(given: Partial<SimVolume> = {}): string {
    const volume = {
      id: randomUUID(),
      status: 'available',
      pool: this.pools[0] ?? '',
      updatedAt: Date.now(),
      ...given,
    };
    this.volumes.set(volume.id, volume);
    return volume.id;
  }

  addServer(situation: SimServer['situation'], given: Partial<SimServer> = {}): string {
    const server = { id: randomUUID(), situation, mappings: new Map(), ...given };
    this.servers.set(server.id, server);
    return server.id;
  }

  deleteServer(id: string): void {
    const server = this.servers.get(id);
    if (server) this.deleted.set(id, { ...server, actions: ['delete', ...actionsOf(server)] });
    this.servers.delete(id);
  }

  /** Adds an action to the server's, and gives its request id. */
  record(server: SimServer, action: string): string {
    server.actions = [action, ...actionsOf(server)];
    return `req-${server.actions.length}`;
  }

  /** Nova's delete, from the API's acceptance to the end. */
  async runDelete(server: SimServer): Promise<void> {
    const volumeIds = [...server.mappings.keys()];
    const requestId = this.record(server, 'delete');
    server.situation = 'deleting';
    if (!(await this.#release(server, 'delete', volumeIds, requestId))) {
      server.situation = 'failed-delete';
      return;
    }
    this.servers.delete(server.id);
    this.deleted.set(server.id, server);
  }

  async runDetach(server: SimServer, volumeId: string): Promise<void> {
    await this.#release(server, 'detach', [volumeId], this.record(server, 'detach_volume'));
  }

  async #release(
    server: SimServer,
    operation: 'delete' | 'detach',
    volumeIds: string[],
    requestId: string,
  ): Promise<boolean> {
    try {
      await this.disconnect({ operation, instance: server.id, volumeIds, requestId });
    } catch {
      server.failedRequests = [...(server.failedRequests ?? []), requestId];
      return false;
    }
    for (const volumeId of volumeIds) {
      const attachment = this.attachments.get(server.mappings.get(volumeId)?.attachmentId ?? '');
      server.mappings.delete(volumeId);
      if (!attachment) continue;
      await this.storage.unmap(attachment);
      this.detach(attachment);
    }
    return true;
  }

  /** Records the attachment in Cinder, and in Nova if it has the instance. Gives the attachment's id. */
  attach(
    given: Pick<SimAttachment, 'instance' | 'volumeId'> & Partial<SimAttachment>,
    deleteOnTermination = false,
  ): string {
    const attachment: SimAttachment = { id: randomUUID(), status: 'attached', ...given };
    const { id, instance, volumeId } = attachment;
    this.attachments.set(id, attachment);
    this.servers.get(instance)?.mappings.set(volumeId, { attachmentId: id, deleteOnTermination });
    this.#updateStatus(volumeId);
    return id;
  }

  detach({ id, volumeId }: SimAttachment): void {
    this.attachments.delete(id);
    this.#updateStatus(volumeId);
  }

  attachmentsOf(volumeId: string): SimAttachment[] {
    return [...this.attachments.values()].filter((attachment) => attachment.volumeId === volumeId);
  }

  #updateStatus(volumeId: string): void {
    const volume = this.volumes.get(volumeId);
    const states = this.attachmentsOf(volumeId).map(({ status }) => status);
    if (volume) setStatus(volume, states.includes('attached') ? 'in-use' : (states[0] ?? 'available'));
  }
}

export function setStatus(volume: SimVolume, status: string): void {
  volume.status = status;
  volume.updatedAt = Date.now();
}

export function actionsOf(server: SimServer): readonly string[] {
  return server.actions ?? SITUATIONS[server.situation][4];
}
