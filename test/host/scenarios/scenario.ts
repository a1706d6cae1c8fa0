import type { Stage } from './stage.ts';

export interface Scenario {
  name: string;
  run(stage: Stage): Promise<void>;
  /** It disturbs or judges the whole host, so nothing may run beside it. */
  alone?: boolean;
  /** It kills the host worker. */
  kills?: boolean;
  /** It needs the real os-brick. */
  labOnly?: boolean;
}

export const scenario = (name: string, run: Scenario['run']): Scenario => ({ name, run });
export const alone = (name: string, run: Scenario['run']): Scenario => ({ name, run, alone: true });
export const labOnly = (name: string, run: Scenario['run']): Scenario => ({ name, run, labOnly: true });
export const killing = (name: string, run: Scenario['run']): Scenario => ({ name, run, alone: true, kills: true });

/** A race, once against the workflow's steps and once against the host worker that runs ahead of them for Nova. */
export const eitherWay = (name: string, run: Scenario['run']): Scenario[] => [
  scenario(name, run),
  scenario(`${name}, for Nova`, (stage) => run({ ...stage, start: stage.startAsNova })),
];
