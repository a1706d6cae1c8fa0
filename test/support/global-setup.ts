import { temporalBinary } from '../../src/service/temporal-binary.ts';

/** Fetches Temporal once, before the test files race to. */
export async function setup() {
  await temporalBinary();
}
