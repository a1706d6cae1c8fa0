// Every scenario. Those that mostly wait for the kernel come first, so that the others run meanwhile.
import { ahead } from './ahead.ts';
import { daemon } from './daemon.ts';
import { deadPaths } from './dead-paths.ts';
import { hostTools } from './host-tools.ts';
import { identity } from './identity.ts';
import { leftovers } from './leftovers.ts';
import { noIo } from './no-io.ts';
import { ownership } from './ownership.ts';
import { quarantine } from './quarantine.ts';
import { records } from './records.ts';
import { rescans } from './rescans.ts';
import { reuse } from './reuse.ts';
import { runbook } from './runbook.ts';
import { stacks } from './stacks.ts';
import { topologies } from './topologies.ts';

/** CI runs these on a real kernel too. */
export const CORE_SCENARIOS = [deadPaths, runbook, reuse, quarantine, rescans, records, ahead].flat();

export const MORE_SCSI = [hostTools, topologies, identity, ownership, noIo, stacks, daemon, leftovers].flat();
