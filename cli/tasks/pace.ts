const MOST_AT_ONCE = 32;
/** An answer that takes so many times as long as the quickest has waited behind other work. */
const CROWDED = 2;

/**
 * Works through the items in order, with more at once for as long as that slows none of them. So a file of thousands is
 * started as fast as the workers keep up, and makes no queue for others to stand in. The first error ends it.
 */
export async function paced<Item>(
  items: Item[],
  work: (item: Item) => Promise<unknown>,
  now = (): number => performance.now(),
): Promise<void> {
  const running = new Set<Promise<void>>();
  const errors: unknown[] = [];
  let room = 1;
  let quickestMs = Infinity;
  async function timed(item: Item): Promise<void> {
    const started = now();
    await work(item);
    const tookMs = now() - started;
    quickestMs = Math.min(quickestMs, tookMs);
    room = tookMs > CROWDED * quickestMs ? Math.max(room - 1, 1) : Math.min(room + 1 / room, MOST_AT_ONCE);
  }
  for (const item of items) {
    while (running.size >= Math.floor(room)) await Promise.race(running);
    if (errors.length > 0) break;
    const one: Promise<void> = timed(item)
      .catch((error: unknown) => {
        errors.push(error);
      })
      .finally(() => running.delete(one));
    running.add(one);
  }
  await Promise.all(running);
  if (errors.length > 0) throw errors[0];
}
