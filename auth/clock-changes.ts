const MINUTE_MS = 60_000;
/** No zone changes its clocks twice in a week. */
const WEEK_MINUTES = 7 * 24 * 60;

interface ClockChange {
  atMs: number;
  /** How far the clocks move, in either direction. */
  byMs: number;
}

/** Each time that a zone's clocks go forward or back, in order. */
export function* clockChanges(timeZone: string, from: Date, years: number): Generator<ClockChange> {
  // Swedish writes a time as ISO 8601 does.
  const clock = new Intl.DateTimeFormat('sv-SE', { timeZone, dateStyle: 'short', timeStyle: 'short' });
  const offsetAt = (minute: number): number => Date.parse(`${clock.format(minute * MINUTE_MS)}Z`) - minute * MINUTE_MS;

  // From a day back, since the hour that repeats comes after its change.
  const first = Math.floor(from.getTime() / MINUTE_MS) - 24 * 60;
  for (let week = 0; week < years * 53; week++) {
    let before = first + week * WEEK_MINUTES;
    let after = before + WEEK_MINUTES;
    const offset = offsetAt(before);
    const byMs = Math.abs(offsetAt(after) - offset);
    if (byMs === 0) continue;
    while (after - before > 1) {
      const middle = Math.floor((before + after) / 2);
      if (offsetAt(middle) === offset) before = middle;
      else after = middle;
    }
    yield { atMs: after * MINUTE_MS, byMs };
  }
}
