// The arrays that this process can reach, kept in step with cinder.conf.
import { statSync } from 'node:fs';
import { Histogram } from 'prom-client';
import type { Settings } from '../config/settings.ts';
import { codeOf, InputError } from '../errors.ts';
import { type Backend, readBackends } from '../openstack/cinder-conf.ts';
import { VmaxArray } from '../vmax/array.ts';
import { ArrayFault, blockers } from '../vmax/blockers.ts';
import { type Address, type ArraySettings, type Observer, Server } from '../vmax/server.ts';

const latency = new Histogram({
  name: 'unmoor_unisphere_request_seconds',
  help: 'Requests to Unisphere; status is "none" when no reply came',
  labelNames: ['server', 'method', 'status'],
  buckets: [0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 180],
});
const observe: Observer = ({ seconds, ...labels }) => latency.observe(labels, seconds);

export class Arrays {
  readonly settings: ArraySettings;
  /** Both by their configuration, so that an edit elsewhere in the file resets no limit and no rejected login. */
  readonly #servers = new Map<string, Server>();
  readonly #arrays = new Map<string, VmaxArray>();
  #loaded: { stamp: string; arrays: VmaxArray[] } | undefined;

  constructor(settings: ArraySettings) {
    this.settings = settings;
  }

  /** Throws an InputError if cinder.conf can't be read. */
  all(): VmaxArray[] {
    const file = this.settings.cinder_conf;
    if (!file) return [];
    const stamp = stampOf(file);
    if (this.#loaded?.stamp !== stamp) {
      const backends = readBackends(file);
      const firsts = backends.filter((one) => backends.find(({ serial }) => serial === one.serial) === one);
      this.#loaded = { stamp, arrays: firsts.map((backend) => this.#build(backend, backends)) };
    }
    return this.#loaded.arrays;
  }

  /** The named array, or else all of them; never none. */
  select(serial?: string): [VmaxArray, ...VmaxArray[]] {
    try {
      const [first, ...rest] = this.all().filter((array) => !serial || array.serial === serial);
      if (first) return [first, ...rest];
      const file = this.settings.cinder_conf;
      const what = serial ? `array ${serial}` : 'a VMAX or PowerMax';
      throw new InputError(file ? `${file} enables no backend for ${what}` : 'the control worker has no cinder.conf');
    } catch (error) {
      throw error instanceof InputError ? new ArrayFault(blockers.unconfigured(error.message)) : error;
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.#servers.values()].map((server) => server.close()));
  }

  /** Backends on one array, such as an iSCSI and an FC one, share a client. It forces only if they all allow it. */
  #build({ serial, primary, backups }: Backend, backends: Backend[]): VmaxArray {
    const symforce = backends.every((backend) => backend.serial !== serial || backend.symforce);
    const server = (at: Address): Server => kept(this.#servers, at, () => new Server(at, this.settings, observe));
    const make = (): VmaxArray => new VmaxArray(serial, [server(primary), ...backups.map(server)], symforce);
    return kept(this.#arrays, [serial, primary, backups, symforce], make);
  }
}

function stampOf(file: string): string {
  try {
    const { ino, size, ctimeMs } = statSync(file);
    return `${ino} ${size} ${ctimeMs}`;
  } catch (error) {
    throw new InputError(`cannot read ${file}: ${codeOf(error)}`);
  }
}

function kept<T>(known: Map<string, T>, configuration: object, make: () => T): T {
  const key = JSON.stringify(configuration);
  const value = known.get(key) ?? make();
  known.set(key, value);
  return value;
}

const shared = new WeakMap<Settings, Arrays>();

/** The activities and the Cinder hook of one process share its limits. */
export function arraysOf(settings: Settings): Arrays {
  const arrays = shared.get(settings) ?? new Arrays(settings.array);
  shared.set(settings, arrays);
  return arrays;
}
