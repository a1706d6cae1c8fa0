import type { Pause } from '../work/array-pause.ts';

const UNITS = [
  { name: 'd', seconds: 86_400 },
  { name: 'h', seconds: 3600 },
  { name: 'min', seconds: 60 },
];

/** How long ago, in the largest unit of which at least two have passed. */
export function age(since: Date): string {
  return span(Date.now() - since.getTime());
}

export function describePause({ array, since, by, reason, until }: Pause): string {
  const end = until ? `It ends in ${span(until.getTime() - Date.now())}` : 'It lasts until "unmoor queue resume"';
  return `Array ${array} was paused ${age(since)} ago by ${by}${reason ? `: ${reason}` : ''}. ${end}.`;
}

function span(ms: number): string {
  const seconds = Math.max(0, ms / 1000);
  const unit = UNITS.find((each) => seconds >= 2 * each.seconds) ?? { name: 's', seconds: 1 };
  return `${Math.floor(seconds / unit.seconds)} ${unit.name}`;
}
