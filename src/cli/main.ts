// The command line's grammar. Each command's code loads only when it runs, which keeps --help quick.
import { Command, CommanderError, Option } from 'commander';
import { InputError, messageOf, RefusedError, UnavailableError } from '../util/errors.ts';
import { ownVersion } from '../util/installation.ts';
import { note } from '../util/terminal.ts';
import { EXIT, type ExitCode, print } from './output.ts';

const program = new Command('unmoor')
  .description('Durable, safe teardown of SAN volumes for OpenStack')
  .version(ownVersion())
  .addHelpText(
    'after',
    '\nExit codes: 0 done or already gone, 1 failure, 2 bad input, 3 still waiting or blocked, 4 refused or superseded, 5 writes lost',
  )
  .exitOverride();

const WHAT_HELP =
  '\n"what" is a workflow id, an instance or volume id, a WWID, a request id, or a short id from "unmoor status".';

let exitCode: ExitCode = EXIT.done;

/** Declares a command whose `run` is in the file of its name, and takes its arguments and then its options. */
function command(usage: string, description: string, examples: string[]): Command {
  const declared = program.command(usage).description(description);
  if (declared.registeredArguments.some((argument) => argument.name() === 'what'))
    declared.addHelpText('after', WHAT_HELP);
  return declared
    .option('--json', 'print one JSON document')
    .option('--config <file>', 'unmoor.conf (default: $UNMOOR_CONFIG, else /etc/unmoor/unmoor.conf)')
    .addHelpText('after', `\nExamples:\n${examples.map((line) => `  unmoor ${line}`).join('\n')}`)
    .action(async (...args: unknown[]) => {
      const { run }: { run(...args: unknown[]): Promise<ExitCode> } = await import(`./${declared.name()}.js`);
      exitCode = await run(...args.slice(0, -1));
    });
}

const withDryRun = (declared: Command): Command =>
  declared.option('--dry-run', 'say what would happen and change nothing');

const withWaitOptions = (declared: Command): Command =>
  withDryRun(declared)
    .option('--wait <seconds>', 'wait this long, even while blocked')
    .option('--no-wait', 'return once Temporal has the request');

const withSelectOptions = (declared: Command): Command =>
  declared.option('--host <name>', 'all work on this host').option('--all', 'all work');

const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

const cinderConfOption = (): Option =>
  new Option('--cinder-conf <path>', 'a file or directory that configures the arrays; may be repeated').argParser(
    (path: string, earlier?: string) => (earlier ? `${earlier}, ${path}` : path),
  );

const INSTANCE = '0b0e8f2c-5d0a-4c4e-9d55-3f1f6c1d7a10';
const VOLUME = '7c9e6679-7425-40de-944b-e07fc1f90ae7';
const WWID = '360000970000197800123533030313241';

command('demo', 'watch unmoor handle four teardown failures on a simulated host and array', [
  'demo',
  'demo --exit',
]).option('--exit', 'exit at the end, instead of keeping the Web UI up');

command('serve [roles...]', 'run the roles named: temporal, control, host, gateway (default: the first three)', [
  'serve',
  'serve control --cinder-conf /etc/cinder/cinder.conf',
  'serve host --lock-path /var/lib/nova/tmp',
  'serve gateway',
])
  .option('--host <name>', "this host's name in Nova")
  .addOption(cinderConfOption())
  .option('--lock-path <dir>', "os-brick's lock directory");

withWaitOptions(
  command('detach [instance]', "remove an instance's volumes from a compute host", [
    `detach ${INSTANCE} --host compute-1`,
    'detach --connection-info attachment.json --dry-run',
    `detach --wwid ${WWID}`,
  ])
    .option('--host <name>', 'the compute host (default: this one)')
    .option('--connection-info <file>', 'JSON: a connection_info, a Cinder attachment, or a list; - is standard input')
    .option('--wwid <wwid>', 'a volume, by WWID; may be repeated', repeated)
    .option('--force', 'quarantine a device that is in use: its user gets I/O errors, and unflushed writes may be lost')
    .option('--reason <text>', 'why it is forced; kept in the history'),
);

withWaitOptions(
  command('delete [volumeIds...]', 'delete VMAX or PowerMax volumes', [
    `delete ${VOLUME}`,
    `delete ${VOLUME} --array 000197800123 --device 0012A --no-wait`,
    'delete --stuck --older-than 7d --dry-run',
  ])
    .option('--array <serial>', 'the array, if several are configured')
    .option('--device <id>', 'the device (default: found by its identifier)')
    .option('--stuck', 'every volume that Cinder has in error_deleting')
    .option('--project <id>', "with --stuck: only this project's")
    .option('--older-than <age>', 'with --stuck: only those unchanged for this long, such as 12h or 7d')
    .option('--yes', 'on a terminal, do not ask before deleting several')
    .option(
      '--skip-cinder-check',
      'also delete a volume that Cinder does not know; one that Cinder offers is still kept',
    )
    .addOption(cinderConfOption()),
);

withWaitOptions(
  command('rollback <instance>', 'clean up the volumes of an instance whose build or delete failed', [
    `rollback ${INSTANCE}`,
    `rollback ${INSTANCE} --dry-run`,
  ]),
);

command('status [what]', 'show what needs a person, what is running or blocked, and why', [
  'status',
  'status --blocked --watch',
  `status ${INSTANCE}`,
])
  .option('--host <name>', 'only work on this host')
  .option('--blocked', 'only what is blocked or needs a person')
  .option('--watch', 'keep it up to date until Ctrl-C');

command('history [what]', 'show what was removed, when, on whose order and why', [
  'history',
  'history --since 7d --host compute-1',
  `history ${VOLUME}`,
])
  .option('--since <when>', 'an age such as 12h, or a time in UTC such as 2026-01-31T18:00 (default: 1d; all for WHAT)')
  .option('--host <name>', 'only work on this host');

command('queue [action]', 'show the queue of array deletes, or pause or resume it', [
  'queue',
  'queue pause --array 000197800123 --for 4h --reason "microcode upgrade"',
])
  .option('--array <serial>', 'only this array')
  .option('--for <duration>', 'end the pause by itself after this long, such as 90min or 4h')
  .option('--reason <text>', 'why it is paused; kept in the history');

withSelectOptions(
  withDryRun(
    command('retry [what]', 'retry blocked work now, or resume cancelled work', [
      `retry ${VOLUME}`,
      'retry --host compute-1',
    ]),
  ),
);

withDryRun(
  command('force <what>', "quarantine a blocked detach's volume, or delete a clone without waiting for its copy", [
    `force ${WWID} --reason "the guest is gone"`,
  ]).requiredOption('--reason <text>', 'why; written to the audit log'),
);

withSelectOptions(
  withDryRun(
    command('cancel [what]', 'stop work, without undoing what it has done', [
      `cancel ${VOLUME}`,
      'cancel --host compute-1',
    ]).option('--reason <text>', 'why; kept in the history'),
  ),
);

withWaitOptions(
  command('finish <what>', "repeat Nova's failed delete or volume detach, though the instance has changed since", [
    `finish ${INSTANCE}`,
  ]).option('--reason <text>', 'why; kept in the history'),
);

withDryRun(
  command('dismiss [what]', 'take an item off the list of what needs a person', [
    `dismiss ${VOLUME} --reason "its owner wants to keep it"`,
    'dismiss --kind refused --reason "a mistaken bulk delete"',
  ])
    .requiredOption('--reason <text>', 'why; kept in the history')
    .option('--kind <kind>', 'only, or all, of this kind: writes-lost, operation, abandoned or refused')
    .option('--host <name>', 'only items on this host'),
);

withWaitOptions(
  command('scan', 'list leftover devices and sessions on this host, on another, or on all', [
    'scan',
    'scan --clean',
    'scan --host compute-1',
    'scan --all',
  ])
    .option('--clean', 'remove the leftovers that are unused and provably dead')
    .option('--host <name>', "the host's name in Nova (default: this one)")
    .option('--all', "all of Nova's compute hosts"),
);

command('hosts [names...]', "show each compute host's worker, version, hook, mode and leftovers", [
  'hosts',
  'hosts compute-1 compute-2',
]);

command('audit', 'compare Nova, Cinder, every host and every array, and change nothing', [
  'audit',
  'audit --skip unknown-device --json',
])
  .option('--settle <time>', 'the pause before the second look, which confirms each finding', '20s')
  .option('--stuck-after <time>', 'how long a volume may be attaching, detaching or deleting', '1h')
  .option('--skip <kind>', 'do not look for this kind of finding; may be repeated', repeated);

withDryRun(
  command('repair <kind> <volumeId>', 'repair one finding; unmoor audit prints the whole command', [
    `repair stale-export ${VOLUME} --array 000197800123 --device 0012A --host compute-1`,
    `repair stuck-volume ${VOLUME} --as-of 2026-01-05T09:30:00.000Z`,
  ])
    .option('--array <serial>', 'the array')
    .option('--device <id>', 'the device')
    .option('--host <name>', 'the compute host that it is exported to')
    .option('--as-of <time>', 'when the volume last changed, or its newest stale snapshot was taken')
    .option('--skip-cinder-check', 'also unmap a volume that Cinder does not know'),
);

command('doctor', "check this machine's configuration and the services that it needs", [
  'doctor',
  'doctor --cinder-conf /etc/cinder/cinder.conf',
])
  .option('--host <name>', "this host's name in Nova")
  .addOption(cinderConfOption())
  .option('--lock-path <dir>', "os-brick's lock directory");

command('hook <action> [service]', "install, check or remove the hook in this machine's Nova or Cinder", [
  'hook install',
  'hook check nova',
  'hook remove cinder --python /opt/cinder/bin/python',
]).option('--python <path>', "the service's Python (default: the one that nova-compute or cinder-volume uses)");

function exitFor(error: unknown): ExitCode {
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.done : EXIT.usage;
  const expected = [InputError, RefusedError, UnavailableError].some((kind) => error instanceof kind);
  const isBug = !expected && error instanceof Error;
  note(`unmoor: ${isBug ? error.stack : messageOf(error)}`);
  if (error instanceof InputError) return EXIT.usage;
  return error instanceof RefusedError ? EXIT.refused : EXIT.failed;
}

try {
  await program.parseAsync();
} catch (error) {
  exitCode = exitFor(error);
  if (exitCode !== EXIT.done) print({ json: process.argv.includes('--json') }, { error: messageOf(error) }, '');
}
// gRPC's reconnect timers would otherwise keep a finished command alive.
process.stdout.write('', () => process.stderr.write('', () => process.exit(exitCode)));
