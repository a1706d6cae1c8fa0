// Preloaded into a process, it sets that process's clock CLOCK_SKEW_MS ahead of this machine's.
const skew = Number(process.env.CLOCK_SKEW_MS);
const TrueDate = Date;

globalThis.Date = class extends TrueDate {
  constructor(...args) {
    super(...(args.length > 0 ? args : [TrueDate.now() + skew]));
  }

  static now() {
    return TrueDate.now() + skew;
  }

  static [Symbol.hasInstance](value) {
    return value instanceof TrueDate;
  }
};
