import { destination, type Logger, pino, stdTimeFunctions } from 'pino';
import type { Origin } from '../contract/report.ts';

export type { Logger };

/** JSON lines on standard error, written synchronously so that an audit line outlives a kill. */
export function createLogger(level: string): Logger {
  return pino(
    { level, timestamp: stdTimeFunctions.isoTime, formatters: { level: (label) => ({ level: label }) } },
    destination({ dest: 2, sync: true }),
  );
}

/** Records a destructive action, just before it is taken, with the identity that was checked for it. */
export type Audit = (action: string, identity: Record<string, string | number | undefined>) => void;

/** Audit lines are written whatever the log level. */
export function auditor(log: Logger, origin: Origin): Audit {
  let audit: Logger | undefined;
  return (action, identity) => {
    if (!audit) audit = log.child({ audit: true }, { level: 'info' });
    audit.info({ ...origin, action, ...identity }, action);
  };
}
