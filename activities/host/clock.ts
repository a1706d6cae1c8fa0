// Turns a time on Temporal's clock into this host's, however far the two are apart.
import { Context } from '@temporalio/activity';
import { optionalTsToMs } from '@temporalio/common/lib/time';

const READING_KEEPS_MS = 10_000;

/** Temporal's clock showed `temporal` at some moment between the other two, which are of `performance.now()`. */
interface ClockReading {
  temporal: number;
  askedAt: number;
  answeredAt: number;
}

export class HostClock {
  #reading: ClockReading | undefined;

  /** Call it within an activity. */
  async toHostTime(temporalTime: number): Promise<number> {
    if (!this.#reading || performance.now() - this.#reading.answeredAt > READING_KEEPS_MS) {
      this.#reading = await readTemporalClock();
    }
    const { temporal, askedAt, answeredAt } = this.#reading;
    const processStart = Date.now() - performance.now();
    // Both clocks are read in whole milliseconds.
    const leastLead = Math.floor(processStart + askedAt - temporal) - 1;
    const mostLead = Math.ceil(processStart + answeredAt - temporal) + 1;
    const inStep = leastLead <= 0 && mostLead >= 0;
    // In doubt the earlier time is the safe one: more connects count as having come after it.
    return temporalTime + (inStep ? 0 : leastLead);
  }
}

/**
 * Temporal has no call that tells the time, but it stamps each heartbeat. The time at which the activity was scheduled
 * would not do, since the activity may have waited since.
 */
async function readTemporalClock(): Promise<ClockReading> {
  const { client, info } = Context.current();
  const { workflowService: service } = client;
  const { namespace, taskToken, workflowExecution: execution, activityId } = info;
  const askedAt = performance.now();
  await service.recordActivityTaskHeartbeat({ namespace, taskToken });
  const { pendingActivities } = await service.describeWorkflowExecution({ namespace, execution });
  const own = pendingActivities.find((pending) => pending.activityId === activityId);
  const temporal = optionalTsToMs(own?.lastHeartbeatTime);
  if (temporal === undefined) throw new Error("cannot read Temporal's clock: it shows no heartbeat of this step");
  return { temporal, askedAt, answeredAt: performance.now() };
}
