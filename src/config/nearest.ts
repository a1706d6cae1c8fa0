/** The name that `typed` is most likely a typo of, if any is close: at most half of it may differ. */
export function nearest(typed: string, names: string[]): string | undefined {
  const [best] = names
    .map((name) => ({ name, distance: editDistance(typed.toLowerCase(), name.toLowerCase()) }))
    .filter(({ name, distance }) => distance <= Math.max(name.length, typed.length) / 2)
    .sort((a, b) => a.distance - b.distance);
  return best?.name;
}

/** The Levenshtein distance, computed one row of the table at a time. */
function editDistance(from: string, to: string): number {
  let above = Array.from({ length: to.length + 1 }, (_, column) => column);
  for (const [index, letter] of [...from].entries()) {
    const row = [index + 1];
    for (const [column, other] of [...to].entries()) {
      const insert = (row[column] ?? 0) + 1;
      const remove = (above[column + 1] ?? 0) + 1;
      const replace = (above[column] ?? 0) + (letter === other ? 0 : 1);
      row.push(Math.min(insert, remove, replace));
    }
    above = row;
  }
  return above.at(-1) ?? 0;
}
