// The gate puts a held call in a line, and the sweeper wakes a line when its reason is gone.
import { fromMinor, toMinor } from '../../protocol/money.js';
import { type Limit, limitIdOf, limitsOf } from '../../protocol/money-limits.js';
import { normalName } from '../../protocol/names.js';
import type { Payee } from '../../protocol/particulars.js';
import type { Hold } from '../../protocol/task.js';
import { linesToCheck, obstaclesTo, takeFromLine, type Waking } from '../../store/holds.js';
import { usageOf } from '../../store/spending.js';
import type { Services } from '../services.js';

/**
 * A queue of held calls that wait for the same thing: a hold, a tenant, a tool or a limit, and the payee of a limit by
 * payee. The rows have it as JSON.
 */
export type Line = [hold: Hold, tenant: string, of: string, payee?: string, payeeId?: string];

/** Two versions of a config that disagree must not keep each other's calls awake. */
const UNKNOWN_LIMIT_SLEEP_MS = 10_000;
const LINES_PER_ROUND = 50;

export function limitLine(limit: Limit, tenant: string, { payee, payeeId }: Payee): Line {
  if (!limit.by) return ['limit', tenant, limitIdOf(limit)];
  const name = normalName(payee ?? '');
  return payeeId ? ['limit', tenant, limitIdOf(limit), name, payeeId] : ['limit', tenant, limitIdOf(limit), name];
}

/** Which calls of a line could now pass, or undefined if none. Waking too many costs time and no money. */
async function whoMayGo({ database: { sql }, limits, catalog }: Services, line: Line): Promise<Waking | undefined> {
  const [hold, tenant, of, payee = null, payeeId] = line;
  switch (hold) {
    case 'not_before':
      return undefined;
    case 'frozen':
      return (await obstaclesTo(sql, tenant, of)).freeze ? undefined : {};
    case 'breaker': {
      const { breaker, now } = await obstaclesTo(sql, tenant, of);
      if (!breaker || breaker.unknowns < (catalog.get(of)?.breaker ?? 0)) return {};
      return breaker.probeAt <= now ? { first: 1 } : undefined;
    }
    case 'limit': {
      const limit = limitsOf(limits, tenant).find((each) => limitIdOf(each) === of && each.whenExceeded === 'wait');
      if (!limit) return { asleepMs: UNKNOWN_LIMIT_SLEEP_MS };
      const { spent, reserved } = await usageOf(sql, limit, tenant, { payee, payeeId });
      const left = toMinor(limit.max) - spent - reserved;
      return left >= 0n ? { upTo: fromMinor(left, limit.max.currency).value } : undefined;
    }
  }
}

/** Takes up to `count` calls of each line whose hold has ended. The caller has to signal their workflows. */
export async function takeEndedHolds(services: Services, count: number): Promise<{ taskId: string; key: string }[]> {
  const { sql } = services.database;
  const woken: { taskId: string; key: string }[] = [];
  for (const line of await linesToCheck(sql, LINES_PER_ROUND)) {
    const waking = await whoMayGo(services, JSON.parse(line));
    if (waking) woken.push(...(await takeFromLine(sql, line, waking, count)));
  }
  return woken;
}
