// Preloaded into a worker. A request whose `origin.by` is "<fault> <activity> <file>" meets that fault once, and every
// activity that runs for it is noted in the file.
import { appendFileSync, readFileSync } from 'node:fs';
import { Worker } from '@temporalio/worker';

const faulty = (name, activity) => async (input) => {
  const [fault, victim, file] = input?.origin?.by.split(' ') ?? [];
  if (!file) return activity(input);
  appendFileSync(file, `${name}\n`);
  if (name !== victim || readFileSync(file, 'utf8').includes('struck')) return activity(input);
  if (fault !== 'fails') await activity(input);
  appendFileSync(file, 'struck\n');
  if (fault === 'dies') process.kill(process.pid, 'SIGKILL');
  throw new Error(`${name} ${fault}`);
};

const create = Worker.create.bind(Worker);
Worker.create = (options) => {
  const activities = Object.entries(options.activities).map(([name, activity]) => [name, faulty(name, activity)]);
  return create({ ...options, activities: Object.fromEntries(activities) });
};
