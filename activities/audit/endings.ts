import type { Blocker, Ending } from '../../src/contract/report.ts';

export const done = (outcome: string, message: string): Ending => ({ state: 'done', outcome, message });

export const refused = (blocker: Blocker): Ending => ({ state: 'refused', blocker });
