// The arrays that this process can reach, kept in step with cinder.conf.

import { blockers } from '../contract/array-blockers.ts';
import type { Backend, BackendFault, Backends, UnisphereAccount } from '../contract/backends.ts';
import { InputError } from '../util/errors.ts';
import { VmaxArray } from './array.ts';
import { ArrayFault } from './unisphere/fault.ts';
import { type ArraySettings, type Observer, UnisphereServer } from './unisphere/server.ts';

export class Arrays {
  readonly settings: ArraySettings;
  readonly #readConf: (files: string) => Backends;
  readonly #observe: Observer;
  /** Both are keyed by their configuration, so that an unrelated edit resets no request limit and no login wait. */
  readonly #servers = new Map<string, UnisphereServer>();
  readonly #arrays = new Map<string, VmaxArray>();
  #loaded: { conf: Backends; arrays: VmaxArray[] } | undefined;

  /** `readConf` gives the same object for as long as the files are unchanged. */
  constructor(settings: ArraySettings, readConf: (files: string) => Backends, observe: Observer = () => undefined) {
    this.settings = settings;
    this.#readConf = readConf;
    this.#observe = observe;
  }

  /** Throws an InputError if cinder.conf can't be read. */
  all(): VmaxArray[] {
    const file = this.settings.cinder_conf;
    if (!file) return [];
    const conf = this.#readConf(file);
    if (this.#loaded?.conf !== conf) {
      const { backends } = conf;
      const onePerArray = backends.filter((each) => backends.find(({ serial }) => serial === each.serial) === each);
      this.#loaded = { conf, arrays: onePerArray.map((backend) => this.#build(backend, conf)) };
    }
    return this.#loaded.arrays;
  }

  /** Faulty backends whose array no other backend reaches. A volume that `all()` lacks may be on one of these. */
  unreachable(): BackendFault[] {
    const file = this.settings.cinder_conf;
    if (!file) return [];
    const { backends, faults } = this.#readConf(file);
    return faults.filter((fault) => !backends.some(({ serial }) => serial === fault.serial));
  }

  /** The named array, or else all of them. Throws an ArrayFault if there is none. */
  select(serial?: string): [VmaxArray, ...VmaxArray[]] {
    try {
      const [first, ...rest] = this.all().filter((array) => !serial || array.serial === serial);
      if (first) return [first, ...rest];
      const faults = this.unreachable().filter((fault) => !serial || !fault.serial || fault.serial === serial);
      if (faults.length > 0) throw new InputError(faults.map(({ message }) => message).join('; '));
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

  /** Backends on one array, such as an iSCSI and an FC one, share a client. It uses symforce only if all allow it. */
  #build({ serial, primary, backups }: Backend, { backends, faults }: Backends): VmaxArray {
    const symforce =
      backends.every((backend) => backend.serial !== serial || backend.symforce) &&
      faults.every((fault) => fault.serial !== serial);
    const server = (account: UnisphereAccount): UnisphereServer =>
      getOrCreate(this.#servers, account, () => new UnisphereServer(account, this.settings, this.#observe));
    const make = (): VmaxArray => new VmaxArray(serial, [server(primary), ...backups.map(server)], symforce);
    return getOrCreate(this.#arrays, [serial, primary, backups, symforce], make);
  }
}

function getOrCreate<T>(known: Map<string, T>, configuration: object, make: () => T): T {
  const key = JSON.stringify(configuration);
  const value = known.get(key) ?? make();
  known.set(key, value);
  return value;
}
