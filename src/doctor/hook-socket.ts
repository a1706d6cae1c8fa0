import { groupId } from '../daemon/hook-socket.ts';
import { isListening } from '../util/ports.ts';
import { type CheckResult, fail } from './check.ts';

/** Why the service's hook could not use its worker's socket, if there is a reason. */
export async function socketFault(
  path: string,
  group: string,
  service: string,
  role: string,
): Promise<CheckResult | undefined> {
  if (!(await isListening({ path }))) return fail(`nothing answers at ${path}`, `systemctl start unmoor-${role}`);
  if (groupId(group) !== undefined) return undefined;
  return fail(
    `there is no group ${group} to open ${path} to`,
    `Set [${service}_hook] group to that service's group id.`,
  );
}
