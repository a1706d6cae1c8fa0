// Runs the iscsiadm that belongs to this host's iscsid, in iscsid's container if it has one.
import { closeSync, openSync } from 'node:fs';
import { ISCSIADM_FAILED, ISCSIADM_LATE, ISCSIADM_MS, NO_ISCSID } from '../iscsiadm-codes.ts';
import { findIscsid, type Iscsid, iscsiadmHome, isIscsid } from '../iscsid.ts';
import type { CommandResult } from '../machine.ts';
import { FIRST_PROCESS, THIS_PROCESS } from '../roots.ts';
import { linuxFiles as files, isAbsent } from './files.ts';
import { run } from './run.ts';

const NOT_RUNNING: CommandResult = { exitCode: NO_ISCSID, output: 'iscsid is not running' };

let lastFound: Iscsid = { state: 'stopped' };

export async function iscsiadm(args: string[]): Promise<CommandResult> {
  if (lastFound.state !== 'running' || !isIscsid(files, lastFound.pid)) lastFound = findIscsid(files);
  const isStopped = lastFound.state === 'stopped';
  // Its container may be restarting. The host's iscsiadm has other node records, and would start a rival iscsid.
  if (isStopped && hasUsedIscsi()) return NOT_RUNNING;
  const { pid, program } = iscsiadmHome(files, lastFound);
  if (pid === THIS_PROCESS) return runWithLimit('iscsiadm', args);
  if (program) return runAmongFilesOf(pid, [program, ...args]);
  if (isStopped) return { output: 'iscsiadm is not installed' };
  return { exitCode: ISCSIADM_FAILED, output: "there is no iscsiadm among iscsid's files" };
}

function hasUsedIscsi(): boolean {
  return files.list('/sys/class/iscsi_transport').length > 0;
}

/** The namespace is opened first and its owner checked afterwards, since a pid can pass to anybody's process. */
async function runAmongFilesOf(pid: string, command: string[]): Promise<CommandResult> {
  const opened: number[] = [];
  const pin = (name: string): string => {
    opened.push(openSync(`/proc/${pid}/${name}`, 'r'));
    return `/proc/${process.pid}/fd/${opened.at(-1)}`;
  };
  try {
    const [namespace, root] = [pin('ns/mnt'), pin('root')];
    if (pid !== FIRST_PROCESS && !isIscsid(files, pid)) return NOT_RUNNING;
    const entering = [`--mount=${namespace}`, `--root=${root}`, `--wd=${root}`, '--'];
    const { exitCode = ISCSIADM_FAILED, output } = await runWithLimit('nsenter', [...entering, ...command]);
    return { exitCode, output };
  } catch (error) {
    if (isAbsent(error)) return NOT_RUNNING;
    throw error;
  } finally {
    for (const fd of opened) closeSync(fd);
  }
}

/** iscsiadm waits for iscsid without a limit, and os-brick's lock is held meanwhile. */
async function runWithLimit(program: string, args: string[]): Promise<CommandResult> {
  const { late, ...result } = await run(program, args, ISCSIADM_MS);
  if (!late) return result;
  const output = `iscsiadm did not return in ${ISCSIADM_MS / 1000} s; if iscsid has hung, restart it`;
  return { exitCode: ISCSIADM_LATE, output };
}
