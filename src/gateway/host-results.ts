// What a host answers to a detach's step goes into that detach's report. A report of the wrong shape would break
// `unmoor status` and the metrics for every host. Fields that are not named here are advice, and pass.
import { type ZodType, z } from 'zod';
import { validate } from '../util/errors.ts';

const text = z.string();
const absent = z.undefined('must not be set').optional();

const blocker = z.object({ code: text, message: text, next: text });

/** An ending is merged into the volume's item, and must not replace the rest of it. */
const anyEnding = z.object({ subject: absent, wwid: absent, step: absent, forced: absent, blocker: absent });
const ending = z.discriminatedUnion('state', [
  anyEnding.extend({ state: z.literal('done'), outcome: text, message: text }),
  anyEnding.extend({ state: z.literal('refused'), blocker }),
  anyEnding.extend({ state: z.literal(['superseded', 'cancelled']), message: text }),
]);

const held = z.object({ blocker });

const anyOutcome = z.object({ wwid: text.nullish() });
const outcome = z.discriminatedUnion('kind', [
  anyOutcome.extend({ kind: z.literal(['passed', 'revived']) }),
  anyOutcome.extend({ kind: z.literal('held'), blocker }),
  anyOutcome.extend({ kind: z.literal('ended'), ending }),
]);
const answers = z.object({ outcomes: z.array(outcome) });

const volumes = z.array(z.object({ volumeId: text.nullish(), wwid: text.nullish() }));

/** The result of any other step goes only to whoever asked that host, and is theirs to check. */
const RESULTS = new Map<string, ZodType>([
  ['findVolumes', z.union([volumes, z.object({ volumes })])],
  ['inspect', answers],
  ['flush', answers],
  ['verify', answers],
  ['removePaths', answers],
  ['logout', answers],
  ['watch', held.nullable()],
  ['watchMany', z.array(z.object({ held: held.nullable() }))],
]);

const heartbeat = z.object({ progress: text.optional() }).nullish();

export function checkResult(step: string, [result]: unknown[]): void {
  validate(RESULTS.get(step) ?? z.unknown(), result, `the result of ${step}`);
}

export function checkHeartbeat(step: string, [details]: unknown[]): void {
  validate(heartbeat, details, `the heartbeat of ${step}`);
}
