// Preloaded into the host worker. Each SIGUSR2 starts a CPU profile, or ends it and writes it to PROFILE_FILE.
import { renameSync, writeFileSync } from 'node:fs';
import { Session } from 'node:inspector/promises';

const file = process.env.PROFILE_FILE;
const session = new Session();
let profiling = false;

process.on('SIGUSR2', async () => {
  profiling = !profiling;
  if (profiling) {
    session.connect();
    await session.post('Profiler.enable');
    // The emulator makes each sample dear.
    await session.post('Profiler.setSamplingInterval', { interval: 4000 });
    await session.post('Profiler.start');
    writeFileSync(`${file}.started`, '');
  } else {
    const { profile } = await session.post('Profiler.stop');
    session.disconnect();
    writeFileSync(`${file}.draft`, JSON.stringify(profile));
    renameSync(`${file}.draft`, file);
  }
});
