import { hostname, userInfo } from 'node:os';
import type { SettingFlags } from '../config/settings.ts';
import { duration } from '../config/values.ts';
import { force } from '../contract/names.ts';
import type { Force, Origin } from '../contract/report.ts';
import { validate } from '../util/errors.ts';

export interface CommonOptions extends SettingFlags {
  json?: boolean;
}

/** The options of the commands that start a workflow. */
export interface WorkOptions extends CommonOptions {
  dryRun?: boolean;
  /** Seconds from `--wait`, or false from `--no-wait`. */
  wait?: string | false;
}

/** How long to follow a workflow: not at all, for some milliseconds, or until it ends or is blocked. */
export type WaitLimit = 'none' | 'until-blocked' | number;

/** Call this before starting anything, so that a bad `--wait` starts nothing. */
export function waitLimitOf({ wait }: WorkOptions): WaitLimit {
  if (wait === false) return 'none';
  return wait === undefined ? 'until-blocked' : validate(duration, wait, '--wait');
}

export function operator(): Origin {
  return { by: `${process.env.SUDO_USER ?? userInfo().username}@${hostname()}` };
}

/** This operator's word, with the text of `--reason`. */
export function consentOf(reason: string): Force {
  return validate(force, { reason, by: operator().by }, '--reason');
}
