/** The name that `typed` is most likely a slip for, if any is close: at most half of it may differ. */
export function nearest(typed: string, names: string[]): string | undefined {
  const [best] = names
    .map((name) => ({ name, distance: editDistance(typed.toLowerCase(), name.toLowerCase()) }))
    .filter(({ name, distance }) => distance <= Math.max(name.length, typed.length) / 2)
    .sort((a, b) => a.distance - b.distance);
  return best?.name;
}

/** Levenshtein's, one row of the table at a time. */
function editDistance(from: string, to: string): number {
  let above = Array.from({ length: to.length + 1 }, (_, column) => column);
  for (const [index, letter] of [...from].entries()) {
    const row = [index + 1];
    for (const [column, other] of [...to].entries()) {
      const [left = 0, diagonal = 0, up = 0] = [row[column], above[column], above[column + 1]];
      row.push(Math.min(left + 1, up + 1, diagonal + Number(letter !== other)));
    }
    above = row;
  }
  return above.at(-1) ?? 0;
}
