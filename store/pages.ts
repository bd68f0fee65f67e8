// Lists are ordered by a time and then an ID. A page starts after a position, so it costs the same however deep it lies.

export interface Position {
  /** Microseconds since 1970, as text, because a `Date` would drop the last three digits. */
  micros: string;
  id: string;
}

export interface Slice {
  after?: Position;
  count: number;
}

export interface Placed<Item> {
  item: Item;
  position: Position;
}

/** Where a list starts. A value and not a null, so that every plan of the statement can use it in its index. */
export const EARLIEST: Position = { micros: '0', id: '' };
export const LATEST: Position = { micros: '9000000000000000', id: '' };

/** A count as SQL's `limit` takes it, where null means all. */
export const limitOf = (count: number): number | null => (Number.isFinite(count) ? count : null);
