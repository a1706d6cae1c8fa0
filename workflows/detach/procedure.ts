// The detach runbook. It does not import Temporal, so the host worker can follow it ahead of the workflow.
import type { DetachInput } from '../../src/contract/detach-request.ts';
import { Batch } from './batch.ts';
import type { DetachRun, RunbookSteps, Supervisor } from './context.ts';
import { tasksOf } from './jobs.ts';

/**
 * The volumes of a batch take each step together. One that meets a blocker leaves the batch, so that it delays no
 * other, and later starts again here at the step that it needs. One that a rescan brings back starts again at flush.
 */
async function followRunbook(batch: Batch): Promise<void> {
  if (batch.needs('inspect')) await batch.run('inspect'); // Pin each volume's WWID.
  if (batch.needs('flush')) await batch.run('flush'); // Write back, and remove the multipath map.
  if (batch.needs('verify')) await batch.run('verify'); // Confirm that the map is gone.
  if (batch.needs('removePaths')) await batch.run('removePaths'); // Delete the SCSI paths.
  while (batch.needs('logout')) await batch.run('logout'); // Log out of sessions that have no LUN left.
  batch.finish();
}

/** Returns when every volume has ended, or the supervisor has stopped the rest. Throws as soon as any branch does. */
export function detachVolumes(input: DetachInput, steps: RunbookSteps, supervisor: Supervisor): Promise<void> {
  return new Promise((resolve, reject) => {
    let branches = 0;
    const run: DetachRun = {
      input,
      steps,
      supervisor,
      startBatch: (step, volumes) => run.branch(followRunbook(new Batch(run, step, volumes))),
      branch(work) {
        branches++;
        work.then(() => {
          branches--;
          if (branches === 0) resolve();
        }, reject);
      },
    };
    run.startBatch('inspect', tasksOf(input.volumes));
  });
}
