import { expect, test } from 'vitest';
import { ReadSlots, type Urgency } from '../../src/vmax/unisphere/read-slots.ts';
import { gate } from '../support/array-rig.ts';

test('checks go first, then follow-ups, then the rest in turn, and a failed read frees its slot', async () => {
  const slots = new ReadSlots(1);
  const order: string[] = [];
  const read = (urgency: Urgency, name: string) => slots.run(urgency, async () => void order.push(name));
  const failing = slots.run('inspection', () => Promise.reject(new Error('no reply')));
  const reads = [
    read('inspection', 'first').then(() => read('follow-up', "the first's follow-up")),
    read('inspection', 'second'),
    read('follow-up', 'follow-up'),
    read('batch', 'batch'),
    read('check', 'check'),
  ];
  await expect(failing).rejects.toThrow('no reply');
  await Promise.all(reads);
  expect(order).toEqual(['check', 'batch', 'follow-up', 'first', "the first's follow-up", 'second']);
});

test('polls that hang leave two of five slots free', async () => {
  const slots = new ReadSlots(5);
  const hung = gate();
  let polling = 0;
  const poll = () => {
    polling++;
    return hung.opened;
  };
  const polls = Array.from({ length: 10 }, () => slots.run('watch', poll));
  await expect.poll(() => polling).toBe(3);
  expect(await slots.run('inspection', async () => polling)).toBe(3);
  hung.open();
  await Promise.all(polls);
  expect(polling).toBe(10);
});
