import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { Sleepers } from '../../activities/array/sleepers.ts';

const ROUND_MS = 20;
const HOUR = 3_600_000;

function sleeping() {
  const sleepers = new Sleepers(ROUND_MS, pino({}, { write() {} }));
  const ended: string[] = [];
  const polls: string[] = [];
  function add(workflowId: string, interval: number, isOver = async () => false) {
    onTestFinished(() => sleepers.remove(workflowId));
    const poll = () => {
      polls.push(workflowId);
      return isOver();
    };
    return sleepers.add({ workflowId, isOver: poll, end: async () => void ended.push(workflowId) }, interval);
  }
  return { sleepers, ended, polls, add };
}

test('however many wait, Temporal gets ten attempts a second, and a delete that waits again counts once', () => {
  const { add } = sleeping();
  expect(add('first', 1000)).toBe(1000);
  for (let again = 0; again < 3; again++) for (let n = 1; n < 5000; n++) add(`${n}`, 1000);
  expect(add('last', 1000)).toBe(500_000);
});

test('a wait is ended once it is over, and neither while it lasts nor for a fault', async () => {
  const { add, ended, polls } = sleeping();
  let isOver = false;
  add('faulty', HOUR, () => Promise.reject(new Error('no reply')));
  add('lasting', HOUR);
  add('finishing', HOUR, async () => isOver);
  const rounds = () => polls.filter((id) => id === 'faulty').length;
  await expect.poll(rounds).toBeGreaterThan(2);
  expect(ended).toEqual([]);
  isOver = true;
  await expect.poll(rounds).toBeGreaterThan(rounds() + 3);
  expect(ended).toEqual(['finishing']);
});

test('a wait whose attempt has come, here or elsewhere, is polled no more', async () => {
  const { sleepers, add, polls } = sleeping();
  add('elsewhere', 3 * ROUND_MS);
  add('here', HOUR);
  add('lasting', HOUR);
  sleepers.remove('here');
  await expect.poll(() => polls.length).toBeGreaterThan(12);
  expect(new Set(polls.slice(8))).toEqual(new Set(['lasting']));
});
