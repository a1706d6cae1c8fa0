import type { Guest } from '../lab/guest.ts';

/** doctor's findings. `unmoor` is the command that runs it in the guest. */
export async function diagnose(guest: Guest, unmoor: string) {
  const { stdout, stderr } = await guest.spawn(`${unmoor} doctor --json`, { input: '' });
  if (!stdout) throw new Error(`doctor printed nothing:\n${stderr}`);
  return JSON.parse(String(stdout)).checks;
}

/** The command with which a fix ends. */
export const pastedPart = ({ fix }: { fix: string }) => fix.slice(fix.lastIndexOf(': ') + 2);
