// Whether a compute host's certificate is for that host, as the gateway reads it.
import type { Client } from '@temporalio/client';
import { hostQueue } from '../contract/messages.ts';
import { holderOf, type Role } from '../gateway/holder.ts';
import { isDenied, readCertificate } from '../work/connection.ts';
import { lastPolls } from '../work/control-presence.ts';
import { type CheckResult, fail, ok, warn } from './check.ts';

function holderIn(file: string): ReturnType<typeof holderOf> {
  return holderOf(readCertificate(file).parsed.toLegacyObject());
}

export function certifiedRole(file: string): Role | undefined {
  const holder = holderIn(file);
  return 'role' in holder ? holder.role : undefined;
}

export async function certificateFits(client: Client, file: string, host: string): Promise<CheckResult> {
  const holder = holderIn(file);
  const reissue = `Issue one with CN=${host} and no role, as docs/security.md says, and restart the worker.`;
  if ('fault' in holder) return warn(`unmoor's gateway would refuse ${file}: it ${holder.fault}`, reissue);
  if (holder.role === 'read-only') return fail(`${file} is read-only, so a host worker cannot use it`, reissue);
  if (holder.role === 'full') {
    return warn(
      `${file} has the full role, so this host can reach all work`,
      `Unless it is a controller too: ${reissue}`,
    );
  }
  if (holder.name === host) return ok(`it is for ${host}`);

  const mismatch = `${file} is for ${holder.name}, but this host is ${host}`;
  const fix = `${reissue} If Nova calls this host ${holder.name}, set [DEFAULT] host instead.`;
  try {
    await lastPolls(client, hostQueue(host), 'activity');
  } catch (error) {
    if (isDenied(error)) return fail(`${mismatch}, so the gateway refuses its work`, fix);
    throw error;
  }
  return warn(`${mismatch}. This server accepts that, but unmoor's gateway would not`, fix);
}
