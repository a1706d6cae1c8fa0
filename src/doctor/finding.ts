import { messageOf } from '../util/errors.ts';

export type Verdict =
  { state: 'ok' | 'skipped'; message: string } | { state: 'warn' | 'fail'; message: string; fix: string };

export type Finding = { check: string } & Verdict;

export const ok = (message: string): Verdict => ({ state: 'ok', message });
export const skipped = (message: string): Verdict => ({ state: 'skipped', message });
export const warn = (message: string, fix: string): Verdict => ({ state: 'warn', message, fix });
export const fail = (message: string, fix: string): Verdict => ({ state: 'fail', message, fix });

/** A check that throws has failed, with `fix` as the remedy, and the other checks go on. */
export async function check(
  name: string,
  fix: string,
  examine: () => Verdict | Verdict[] | Promise<Verdict | Verdict[]>,
): Promise<Finding[]> {
  try {
    return [await examine()].flat().map((verdict) => ({ check: name, ...verdict }));
  } catch (error) {
    return [{ check: name, ...fail(messageOf(error), fix) }];
  }
}
