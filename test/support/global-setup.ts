import { temporalBinary } from '../../src/roles/temporal-binary.ts';

/** Fetches Temporal once, before the test files race to. */
export async function setup() {
  await temporalBinary();
}
