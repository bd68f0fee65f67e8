// The commands that otherwise take the database, through the HTTP door.
import type { FreezeOrder } from '../engine/freezes.js';
import type { CheckedEffect } from '../engine/queries/effects.js';
import { type EffectFilter, type ListedEffect, latestFirst } from '../store/effect-list.js';
import type { Freeze, InFlight } from '../store/freezes.js';
import type { Http } from './http.js';

function withDates<Row extends object>(row: Row): Row {
  const fields = Object.entries(row).map(([name, value]) => [
    name,
    name.endsWith('At') && value ? new Date(value) : value,
  ]);
  return Object.fromEntries(fields);
}

export async function effectsThrough(http: Http, { limit, ...filter }: EffectFilter): Promise<ListedEffect[]> {
  return (await http.list<ListedEffect>('effects', filter, limit)).map(withDates).sort(latestFirst);
}

export async function checkThrough(http: Http, key: string, waitMs: number): Promise<CheckedEffect> {
  return withDates(
    await http.send<CheckedEffect>({ path: `effects/${key}/check`, query: { wait: `${waitMs}ms` }, body: {} }),
  );
}

/** It covers the token's tenant, and its subject goes on record. */
export async function freezeThrough(
  http: Http,
  { tenant, tool, reason }: FreezeOrder,
): Promise<Freeze & { inFlight: InFlight[] }> {
  return withDates(
    await http.send<Freeze & { inFlight: InFlight[] }>({ path: 'freezes', body: { tenant, tool, reason }, once: true }),
  );
}
