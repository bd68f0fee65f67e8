// Compares and names lists of business keys, of which one call may have a thousand.
import { addTo } from '../../protocol/groups.js';
import { normalKey } from '../../protocol/names.js';
import { type AsRow, type Keyed, keysOf } from '../../protocol/particulars.js';
import { excerpt } from '../../protocol/text.js';

const KEYS_NAMED = 50;

export function nameKeys(keys: string[]): string {
  const more = keys.length > KEYS_NAMED ? ` and ${keys.length - KEYS_NAMED} more` : '';
  return (
    keys
      .slice(0, KEYS_NAMED)
      .map((key) => excerpt(key, 100))
      .join(', ') + more
  );
}

type Places = Map<string, number[]>;
const indexed = new WeakMap<AsRow<Keyed>, Map<typeof normalKey, Places>>();

/** Where each normal form stands in a list of keys. The map is cached, since 1,000 keys may have 1,000 sharers. */
export function placesOfKeys(owner: AsRow<Keyed>, normalise: typeof normalKey): Places {
  const known = indexed.get(owner) ?? new Map<typeof normalKey, Places>();
  let places = known.get(normalise);
  if (!places) {
    places = new Map();
    for (const [place, form] of keysOf(owner).map(normalise).entries()) addTo(places, form, place);
    indexed.set(owner, known.set(normalise, places));
  }
  return places;
}

/** The keys of `own` that any of `others` has too, in the order of `own`. */
export function keysInCommon(own: AsRow<Keyed>, others: AsRow<Keyed>[], normalise = normalKey): string[] {
  const ours = placesOfKeys(own, normalise);
  const common = new Set<number>();
  for (const other of others) {
    const theirs = placesOfKeys(other, normalise);
    for (const form of (ours.size < theirs.size ? ours : theirs).keys())
      if (theirs.has(form)) for (const place of ours.get(form) ?? []) common.add(place);
  }
  const keys = keysOf(own);
  return [...common].sort((a, b) => a - b).map((place) => keys[place] as string);
}
