import { ISCSIADM_LATE, ISCSIADM_MS } from '../iscsiadm-codes.ts';
import type { CommandResult } from '../machine.ts';
import { run } from './run.ts';

/** iscsiadm waits for iscsid without a limit, and os-brick's lock is held meanwhile. */
export async function iscsiadm(args: string[]): Promise<CommandResult> {
  const { late, ...result } = await run('iscsiadm', args, ISCSIADM_MS);
  if (!late) return result;
  const output = `iscsiadm did not return in ${ISCSIADM_MS / 1000} s; check that it and iscsid are of one version`;
  return { exitCode: ISCSIADM_LATE, output };
}
