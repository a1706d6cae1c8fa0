import { once } from 'node:events';
import { loadSettings } from '../config/settings.ts';
import { type Check, Narrator } from '../demo/narrator.ts';
import { leaveOneBlocked, SCENES } from '../demo/scenes.ts';
import { type Stage, withStage } from '../demo/stage.ts';
import { note } from '../util/terminal.ts';
import type { CommonOptions } from './options.ts';
import { EXIT, type ExitCode, print } from './output.ts';

export async function run(options: CommonOptions & { exit?: boolean }): Promise<ExitCode> {
  const interrupt = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, () => interrupt.abort());
  const binary = options.config ? loadSettings(options).temporal.binary : undefined;
  note('Temporal, the workers and the workflows are real. The host, the array and OpenStack are simulated.');
  try {
    return await withStage(binary, interrupt.signal, async (stage) => {
      const passed = await play(stage, options, interrupt.signal);
      if (process.stdout.isTTY && !options.exit) await stayUp(stage, interrupt.signal);
      return passed ? EXIT.done : EXIT.failed;
    });
  } catch (error) {
    if (!interrupt.signal.aborted) throw error;
    print(options, { state: 'interrupted' }, 'The demo was interrupted.');
    return EXIT.failed;
  }
}

async function play(stage: Stage, options: CommonOptions, interrupted: AbortSignal): Promise<boolean> {
  note(`Web UI: ${stage.webUi}`);
  const scenes: { title: string; checks: Check[] }[] = [];
  for (const [title, scene] of Object.entries(SCENES)) {
    note(`\n${scenes.length + 1}. ${title}`);
    const narrator = new Narrator(stage.client, interrupted);
    await scene(stage, narrator);
    scenes.push({ title, checks: narrator.checks });
  }
  const checks = scenes.flatMap((scene) => scene.checks);
  const failed = checks.filter(({ holds }) => !holds).length;
  const verdict = failed === 0 ? `All ${checks.length} checks hold` : `${failed} of ${checks.length} checks FAILED`;
  const document = { state: failed === 0 ? 'done' : 'failed', simulated: true, webUi: stage.webUi, scenes };
  print(options, document, `\n${verdict}, on the simulated host and array.`);
  return failed === 0;
}

async function stayUp(stage: Stage, interrupted: AbortSignal): Promise<void> {
  const volumeId = await leaveOneBlocked(stage);
  const unmoor = `node ${process.argv[1]}`;
  note(`
Every step is in the Web UI: ${stage.webUi}
One more detach is left blocked. Try, in another terminal:
  export UNMOOR_CONFIG=${stage.configFile}
  ${unmoor} status
  ${unmoor} force ${volumeId} --reason "trying it out"
Ctrl-C ends the demo.`);
  if (!interrupted.aborted) await once(interrupted, 'abort');
}
