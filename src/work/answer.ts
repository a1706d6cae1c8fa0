// Waiting for a workflow that only answers a question, and so is not worth keeping until a control worker comes.
import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, WorkflowFailedError } from '@temporalio/client';
import { rootCause } from '@temporalio/common';
import { UnavailableError } from '../util/errors.ts';
import { controlIsAbsent, NO_CONTROL } from './control-presence.ts';

/** Throws an UnavailableError if the workflow fails, or no control worker runs it. */
export async function answerOf<T>(client: Client, handle: { workflowId: string; result(): Promise<T> }): Promise<T> {
  const answered = new AbortController();
  async function failWithoutControl(): Promise<never> {
    const { signal } = answered;
    for (;;) {
      await sleep(1000, undefined, { signal });
      const absent = await client.withAbortSignal(signal, () => controlIsAbsent(client, handle.workflowId));
      if (absent) throw new UnavailableError(NO_CONTROL);
    }
  }
  try {
    return await Promise.race([handle.result(), failWithoutControl()]);
  } catch (error) {
    if (error instanceof WorkflowFailedError) throw new UnavailableError(rootCause(error.cause) ?? error.message);
    throw error;
  } finally {
    answered.abort();
  }
}
