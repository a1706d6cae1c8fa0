// Flush: write data back, close unused layers top down, and remove the map. Under force, quarantine it.
import { planFlush, quarantineOf } from '../decide.ts';
import { type Fenced, type Step, updatePin } from '../fence.ts';
import { PASSED, type Result } from '../job.ts';
import type { Survey } from '../survey.ts';
import { perform, whereAllowed } from './act.ts';

/** How long a quarantine waits for its writes, in all. */
const WRITE_BACK_MS = 10_000;

export function flush(step: Step, volumes: Fenced[]): Promise<Result[]> {
  return whereAllowed(step, volumes, (volume, seen, forced) =>
    forced ? quarantine(step, volume, seen) : remove(step, volume, seen),
  );
}

async function remove(step: Step, volume: Fenced, seen: Survey): Promise<Result> {
  for (const action of planFlush(seen, false)) {
    const held = await perform(step, volume, action);
    if (held) return held;
  }
  return PASSED;
}

async function quarantine(step: Step, volume: Fenced, seen: Survey): Promise<Result> {
  const plan = planFlush(seen, true);
  const until = Date.now() + WRITE_BACK_MS;
  const note = quarantineOf(seen, plan);
  for (const action of plan) {
    if (action.do === 'write back') {
      if (await perform(step, volume, action, until - Date.now())) note.writesLost = true;
      continue;
    }
    if (action.do !== 'offline') await keepNote();
    const held = await perform(step, volume, action, WRITE_BACK_MS);
    if (held) return held;
  }
  await keepNote();
  return PASSED;

  // Once the user is cut off, nothing on the host shows any longer whether writes were lost.
  function keepNote(): Promise<void> {
    const writesLost = note.writesLost || (volume.pin.quarantine?.writesLost ?? false);
    return updatePin(step, volume, { quarantine: { ...note, writesLost } });
  }
}
