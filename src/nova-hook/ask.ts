// A call to Temporal that is over after a few seconds, one way or the other.
import type { Client } from '@temporalio/client';
import { LATE, within } from '../util/deadline.ts';
import { messageOf } from '../util/errors.ts';

const CALL_MS = 5000;
/** Lets our own time limit pass first, since its message is plainer than gRPC's. */
const DEADLINE_MARGIN_MS = 50;

export async function ask<T>(client: Client, call: () => Promise<T>, ms = CALL_MS): Promise<T> {
  // A deadline, not an abort: the SDK goes on retrying an aborted call, so a start could arrive 20 s later.
  const answer = await within(ms, client.withDeadline(Date.now() + ms + DEADLINE_MARGIN_MS, call)).catch((error) => {
    // The SDK's own message says only which call failed.
    const cause = error instanceof Error && error.cause ? `: ${messageOf(error.cause)}` : '';
    throw new Error(messageOf(error) + cause);
  });
  if (answer === LATE) throw new Error(`no answer in ${ms / 1000} s`);
  return answer;
}
