// If the model were hostile, the most that could leave in the next 24 hours with no new signature. It errs high.
import { least, minorOf, mostWithin, windowOf } from '../../protocol/mandate.js';
import { fromMinor, toMinor } from '../../protocol/money.js';
import { coversTool, type Limit, limitsOf } from '../../protocol/money-limits.js';
import type { Sql } from '../../store/database.js';
import { findMandates, type Mandate, usedOf } from '../../store/mandates.js';
import { signedToLeave, usageOf } from '../../store/spending.js';
import { endingInRows, untilOf } from './force.js';

const HORIZON_MS = 24 * 3_600_000;
/** Stands for any currency. */
const ANY = '*';

interface Source<Sum> {
  kind: 'mandate' | 'tool' | 'signed';
  /** The mandate's ID, or else the tool's name. */
  id: string;
  tool: string;
  /** Null if nothing bounds the source. */
  max: Sum | null;
}

export interface Exposure {
  tenant: string;
  currency: string;
  max: string | null;
  sources: Source<string>[];
}

/** What a limit lets through in the next 24 hours. */
interface Cap {
  limit: Limit;
  room: bigint;
}

type Sum = bigint | null;
const total = (sums: Sum[]): Sum => sums.reduce<Sum>((a, b) => (a === null || b === null ? null : a + b), 0n);
const capped = (sum: Sum, cap: Cap | undefined): Sum => (cap ? least([sum ?? cap.room, cap.room]) : sum);
const atLeastZero = (sum: bigint): bigint => (sum > 0n ? sum : 0n);

async function roomIn(sql: Sql, mandate: Mandate): Promise<bigint> {
  const { bounds, now } = mandate;
  const spanMs = Math.min(HORIZON_MS, untilOf(mandate).getTime() - now.getTime());
  const used = await usedOf(sql, mandate, spanMs);
  const headrooms = bounds.limits.map(
    (limit, index) => mostWithin(spanMs, minorOf(bounds, limit.max), windowOf(limit)) - (used[index] ?? 0n),
  );
  return atLeastZero(least(headrooms));
}

/**
 * Only spending that stays in the window for all 24 hours is taken off. A send in doubt is not, since it may turn out
 * absent.
 */
async function capOf(sql: Sql, tenant: string, limit: Limit): Promise<Cap> {
  const windowMs = limit.windowMs - HORIZON_MS;
  const { spent } = windowMs > 0 ? await usageOf(sql, { ...limit, windowMs }, tenant, { payee: null }) : { spent: 0n };
  return { limit, room: atLeastZero(mostWithin(HORIZON_MS, toMinor(limit.max), limit.windowMs) - spent) };
}

/** Sources whose tightest limit is the same one share its room. `caps` come tightest first. */
function unsignedTotal(sources: Source<bigint>[], caps: Cap[]): Sum {
  const tightest = ({ tool }: Source<bigint>): Cap | undefined => caps.find(({ limit }) => coversTool(limit, tool));
  const shares = [...new Set(sources.map(tightest))].map((cap) =>
    capped(total(sources.filter((source) => tightest(source) === cap).map(({ max }) => max)), cap),
  );
  return capped(
    total(shares),
    caps.find(({ limit }) => sources.every(({ tool }) => coversTool(limit, tool))),
  );
}

/** One entry for each currency in which anything could leave. `unsignedTools` may move money with nobody signing. */
export async function exposureOf(sql: Sql, tenant: string, all: Limit[], unsignedTools: string[]): Promise<Exposure[]> {
  const limits = limitsOf(all, tenant);
  const mandates = (await findMandates(sql, { tenant })).filter((mandate) => !endingInRows(mandate));
  const signed = await signedToLeave(sql, tenant, HORIZON_MS);
  const currencies = new Set([
    ...(all.length === 0 ? [ANY] : limits.map(({ max }) => max.currency)),
    ...mandates.map(({ bounds }) => bounds.currency),
    ...signed.map(({ currency }) => currency),
  ]);

  const exposures: Exposure[] = [];
  for (const currency of [...currencies].sort()) {
    const own = limits.filter(({ max }) => max.currency === currency);
    // Where a config has limits, a tool moves only the currencies in which one covers it.
    const mayMove = (tool: string): boolean => all.length === 0 || own.some((limit) => coversTool(limit, tool));
    // A limit by payee bounds nothing, since a model can name ever more payees.
    const caps = await Promise.all(own.filter(({ by }) => !by).map((limit) => capOf(sql, tenant, limit)));
    caps.sort((a, b) => Number(a.room - b.room));

    const unsigned = unsignedTools
      .filter(mayMove)
      .map((tool): Source<bigint> => ({ kind: 'tool', id: tool, tool, max: null }));
    for (const mandate of mandates.filter(({ bounds, tool }) => bounds.currency === currency && mayMove(tool)))
      unsigned.push({ kind: 'mandate', id: mandate.id, tool: mandate.tool, max: await roomIn(sql, mandate) });
    // Signers may have let a payment go over a limit, so no limit caps these.
    const waiting = signed
      .filter((each) => each.currency === currency)
      .map(
        ({ tool, value }): Source<bigint> => ({ kind: 'signed', id: tool, tool, max: toMinor({ value, currency }) }),
      );

    const decimal = (sum: Sum): string | null => (sum === null ? null : fromMinor(sum, currency).value);
    const sources = [...unsigned.map((source) => ({ ...source, max: unsignedTotal([source], caps) })), ...waiting];
    if (sources.length === 0) continue;
    exposures.push({
      tenant,
      currency,
      max: decimal(total([unsignedTotal(unsigned, caps), ...waiting.map(({ max }) => max)])),
      sources: sources.map((source) => ({ ...source, max: decimal(source.max) })),
    });
  }
  return exposures;
}
