/** A process or volume group can be named with escape sequences; the terminal must show them, not obey them. */
export function printable(text: string): string {
  return text.replace(/[^\n\P{Cc}]|\p{Cf}/gu, '\uFFFD');
}

export function note(text: string): void {
  process.stderr.write(`${printable(text)}\n`);
}
