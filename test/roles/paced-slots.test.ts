import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { PacedSlots } from '../../src/roles/paced-slots.ts';

beforeEach(() => void vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] }));
afterEach(() => void vi.useRealTimers());

const never = new AbortController().signal;

/** Polls without end, and counts the slots that it gets. */
function poller(slots: PacedSlots, isSticky: boolean) {
  const got = { slots: 0 };
  const poll = () =>
    void slots.reserveSlot({ isSticky }, never).then(() => {
      got.slots++;
      poll();
      slots.releaseSlot();
    });
  poll();
  return got;
}

test("a second's worth of tasks need not wait, and the rest keep to the pace", async () => {
  const got = poller(new PacedSlots(4, 20), false);
  await vi.advanceTimersByTimeAsync(0);
  expect(got.slots).toBe(21);
  await vi.advanceTimersByTimeAsync(10_000);
  expect(got.slots).toBe(221);
});

test('workflows that have begun go first, but new ones still begin', async () => {
  const slots = new PacedSlots(4, 20);
  const [cached, fresh] = [poller(slots, true), poller(slots, false)];
  await vi.advanceTimersByTimeAsync(0);
  cached.slots = fresh.slots = 0;
  await vi.advanceTimersByTimeAsync(9000);
  expect([cached.slots, fresh.slots]).toEqual([160, 20]);
});

test('no more are out than there are slots, and a poll that gave up takes none', async () => {
  const slots = new PacedSlots(1, 20);
  await slots.reserveSlot({ isSticky: false }, never);
  const stopping = new AbortController();
  const abandoned = slots.reserveSlot({ isSticky: false }, stopping.signal);
  const granted = vi.fn();
  void slots.reserveSlot({ isSticky: false }, never).then(granted);
  stopping.abort();
  await expect(abandoned).rejects.toMatchObject({ name: 'AbortError' });
  await vi.advanceTimersByTimeAsync(5000);
  expect(granted).not.toHaveBeenCalled();
  slots.releaseSlot();
  await vi.advanceTimersByTimeAsync(0);
  expect(granted).toHaveBeenCalledOnce();
});
