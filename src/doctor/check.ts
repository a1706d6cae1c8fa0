import { messageOf } from '../util/errors.ts';

export type CheckResult =
  { state: 'ok' | 'skipped'; message: string } | { state: 'warn' | 'fail'; message: string; fix: string };

export type Diagnosis = { check: string } & CheckResult;

export const ok = (message: string): CheckResult => ({ state: 'ok', message });
export const skipped = (message: string): CheckResult => ({ state: 'skipped', message });
export const warn = (message: string, fix: string): CheckResult => ({ state: 'warn', message, fix });
export const fail = (message: string, fix: string): CheckResult => ({ state: 'fail', message, fix });

/** A check that throws has failed, with `fix` as the remedy, and the other checks go on. */
export async function check(
  name: string,
  fix: string,
  examine: () => CheckResult | CheckResult[] | Promise<CheckResult | CheckResult[]>,
): Promise<Diagnosis[]> {
  try {
    return [await examine()].flat().map((verdict) => ({ check: name, ...verdict }));
  } catch (error) {
    return [{ check: name, ...fail(messageOf(error), fix) }];
  }
}
