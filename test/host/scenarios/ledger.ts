// Notes what a scenario does to a rig, so that it can be undone however the scenario ends.
import type { IscsiPort, Rig, Use } from './rig.ts';

export function ledger(plain: Rig) {
  const made = { ports: [] as IscsiPort[], wwids: [] as string[] };
  const uses: Use[] = [];
  const cuts = new Set<IscsiPort>();
  let multipathdRuns = true;

  /** Its `release` then works once, however often it is called. */
  function undoLater<T extends Use>(use: T): T {
    let released: Promise<void> | undefined;
    const once = { ...use, release: () => (released ??= use.release()) };
    uses.push(once);
    return once;
  }
  const noted =
    <Args extends unknown[], T extends Use>(begin: (...args: Args) => Promise<T>) =>
    async (...args: Args) =>
      undoLater(await begin(...args));

  const rig: Rig = {
    ...plain,
    open: noted(plain.open),
    probeRepeatedly: noted(plain.probeRepeatedly),
    probeOnce: noted(plain.probeOnce),
    declareMount: noted(plain.declareMount),
    assembleArray: noted(plain.assembleArray),
    mount: noted(plain.mount),
    swapOn: noted(plain.swapOn),
    defineDomain: noted(plain.defineDomain),
    holdBrickLock: noted(plain.holdBrickLock),
    addLocalDisk: noted(plain.addLocalDisk),
    async iscsiTarget(options) {
      const ports = await plain.iscsiTarget(options);
      made.ports.push(...ports);
      return ports;
    },
    async createVolume(options) {
      const wwid = await plain.createVolume(options);
      if (!made.wwids.includes(wwid)) made.wwids.push(wwid);
      return wwid;
    },
    async createTwin(wwid) {
      const twin = await plain.createTwin(wwid);
      made.wwids.push(twin);
      return twin;
    },
    cut(ports) {
      for (const port of ports) cuts.add(port);
      return plain.cut(ports);
    },
    restore(ports) {
      for (const port of ports) cuts.delete(port);
      return plain.restore(ports);
    },
    setMultipathd(state) {
      multipathdRuns = state === 'running';
      return plain.setMultipathd(state);
    },
  };

  async function undo() {
    if (cuts.size > 0) await rig.restore([...cuts]);
    if (!multipathdRuns) await rig.setMultipathd('running');
    // A failed scenario may have left a user stuck for good.
    const giveUp = new Promise((resolve) => setTimeout(resolve, 20_000).unref());
    await Promise.race([Promise.allSettled(uses.map((use) => use.release())), giveUp]);
  }

  return { rig, made, undoLater, undo };
}
