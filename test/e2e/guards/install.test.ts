import { takeOut } from './mutant.ts';

const HOOK_COMMAND = 'test/e2e/system/hook-command.test.ts';

takeOut([
  {
    guard: "a service's user cannot choose the Python that root runs",
    file: 'src/cli/service-python.ts',
    change: [' && isTrusted(path)', ''],
    caughtBy: [HOOK_COMMAND, '-t', 'another user can change'],
  },
  {
    guard: 'a hook that its service selects is not removed',
    file: 'src/cli/hook.ts',
    change: ["action === 'remove'", 'false'],
    caughtBy: [HOOK_COMMAND, '-t', 'while the service selects'],
  },
  {
    guard: "truth: another version's hook is not this one",
    file: 'hooks/unmoor_hooks/installer.py',
    change: ['fingerprint(service, found) == fingerprint(service)', 'True'],
    caughtBy: [HOOK_COMMAND, '-t', 'an older copy'],
  },
]);
