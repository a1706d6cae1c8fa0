import type { ActivityInterceptorsFactory } from '@temporalio/worker';
import { Histogram } from 'prom-client';
import type { Answers } from '../host/detach/detach-steps.ts';

const stepSeconds = new Histogram({
  name: 'unmoor_step_duration_seconds',
  help: 'How long each attempt at a step took',
  labelNames: ['step', 'result'],
  buckets: [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600, 3600],
});

export const timeSteps: ActivityInterceptorsFactory = ({ info, cancellationSignal }) => ({
  inbound: {
    async execute(input, next) {
      const record = stepSeconds.startTimer({ step: info.activityType });
      try {
        const output = await next(input);
        // The activity of a step that ran ahead only fetches its record.
        const { ranAhead } = (output ?? {}) as Partial<Answers>;
        if (ranAhead) stepSeconds.observe({ step: info.activityType, result: 'ok' }, ranAhead.ms / 1000);
        else record({ result: 'ok' });
        return output;
      } catch (error) {
        record({ result: cancellationSignal.aborted ? 'cancelled' : 'failed' });
        throw error;
      }
    },
  },
});
