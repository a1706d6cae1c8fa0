// Every scenario. Those that mostly wait for the kernel come first, so that the others run meanwhile.
import { daemon } from './daemon.ts';
import { deadPaths } from './dead-paths.ts';
import { leftovers } from './leftovers.ts';
import { quarantine } from './quarantine.ts';
import { records } from './records.ts';
import { rescans } from './rescans.ts';
import { reuse } from './reuse.ts';
import { runbook } from './runbook.ts';
import { stacks } from './stacks.ts';
import { topologies } from './topologies.ts';

export const SCENARIOS = [
  deadPaths,
  runbook,
  topologies,
  reuse,
  stacks,
  quarantine,
  rescans,
  daemon,
  leftovers,
  records,
].flat();
