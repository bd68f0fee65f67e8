export function addTo<Key, Item>(groups: Map<Key, Item[]>, key: Key, item: Item): void {
  const group = groups.get(key);
  if (group) group.push(item);
  else groups.set(key, [item]);
}

/** `Map.groupBy`, which Node 20 lacks. */
export function groupBy<Key, Item>(items: Iterable<Item>, keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) addTo(groups, keyOf(item), item);
  return groups;
}

export function chunksOf<Item>(items: Item[], size: number): Item[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, at) => items.slice(at * size, (at + 1) * size));
}

interface Most<Item> {
  count: number;
  bytes: number;
  bytesOf(item: Item): number;
}

/**
 * Gathers items into batches, and runs `work` on one batch at a time. An item never joins a batch that has begun, so no
 * caller gets a result that was read before it asked.
 */
export function batched<Item, Result>(
  work: (items: Item[]) => Promise<Result>,
  most: Most<Item> = { count: Infinity, bytes: Infinity, bytesOf: () => 0 },
): (item: Item) => Promise<Result> {
  let next: { items: Item[]; bytes: number; result: Promise<Result> } | undefined;
  let previous: Promise<unknown> = Promise.resolve();
  return (item) => {
    const bytes = most.bytesOf(item);
    if (!next || next.items.length >= most.count || next.bytes + bytes > most.bytes) {
      const items: Item[] = [];
      const result = previous.then(() => {
        if (next?.items === items) next = undefined;
        return work(items);
      });
      next = { items, bytes: 0, result };
      previous = result.catch(() => {});
    }
    next.items.push(item);
    next.bytes += bytes;
    return next.result;
  };
}

/** Keeps what a pure function has given, and starts afresh once it holds `most` results. */
export function remembering<Value>(most: number, compute: (key: string) => Value): (key: string) => Value {
  const known = new Map<string, Value>();
  return (key) => {
    const found = known.get(key);
    if (found !== undefined) return found;
    if (known.size >= most) known.clear();
    const value = compute(key);
    known.set(key, value);
    return value;
  };
}
