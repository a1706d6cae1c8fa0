import type { CommandResult } from '../machine.ts';
import { run } from './run.ts';

export function iscsiadm(args: string[]): Promise<CommandResult> {
  return run('iscsiadm', args);
}
