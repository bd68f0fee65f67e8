// Every reason not to send yet. The gate puts a call in a line, and the sweeper wakes a line when its reason is gone.
import { formatMoney, fromMinor, toMinor } from '../protocol/money.js';
import { describeLimit, type Limit, limitIdOf, limitsOf, limitsOn, type Spend } from '../protocol/money-limits.js';
import type { Hold } from '../protocol/task.js';
import { excerpt, foldName } from '../protocol/text.js';
import { delayCall } from '../store/calls.js';
import type { Sql } from '../store/database.js';
import { publish } from '../store/events.js';
import type { Freeze } from '../store/freezes.js';
import { amountAhead, linesToCheck, obstaclesTo, takeFromLine, takeProbe, type Waking } from '../store/holds.js';
import type { Request } from '../store/requests.js';
import { lockLimits, usageOf } from '../store/spending.js';
import type { Locked } from '../store/tasks.js';
import type { Facts } from './calls/facts.js';
import type { Job } from './calls/invoke.js';
import type { Services } from './services.js';

/** Its hold, its tenant, its tool or limit, and the payee of a limit by payee. The rows have it as JSON. */
export type Line = [hold: Hold, tenant: string, of: string, payee?: string];

interface Holding {
  line: Line;
  /** Why, and what ends it. */
  detail: string;
  until?: Date;
}

/** A limit that a call does not fit. */
export interface Excess {
  limit: Limit;
  line: Line;
  message: string;
  /** It would fit but for the reservations of effects in doubt. */
  byDoubts: boolean;
}

/** A held call is woken. Its timer is for its signatures' deadline, and this only keeps a timer within bounds. */
const LONGEST_SLEEP_MS = 30 * 24 * 3_600_000;
/** Two versions of a config that disagree must not keep each other's calls awake. */
const UNKNOWN_LIMIT_SLEEP_MS = 10_000;
const LINES_PER_ROUND = 50;

export const limitLine = (limit: Limit, tenant: string, payee: string | null): Line =>
  limit.by ? ['limit', tenant, limitIdOf(limit), foldName(payee ?? '')] : ['limit', tenant, limitIdOf(limit)];

/** It locks the tenant's limits. A call under a limit that waits must also leave room for those ahead of it. */
export async function excessesOf(sql: Sql, limits: Limit[], spend: Spend, key: string): Promise<Excess[]> {
  const { tenant, amount, payee } = spend;
  const money = (minor: bigint): string => formatMoney(fromMinor(minor, amount.currency));
  const applicable = limitsOn(limits, spend);
  if (applicable.length === 0) return [];
  const [, ...usages] = await Promise.all([
    lockLimits(sql, tenant, amount.currency),
    ...applicable.map(async (limit) => ({ limit, ...(await usageOf(sql, limit, tenant, payee)) })),
  ]);
  const excesses: Excess[] = [];
  for (const { limit, spent, reserved } of usages) {
    const line = limitLine(limit, tenant, payee);
    const used = spent + reserved;
    const waits = limit.whenExceeded === 'wait';
    const ahead = waits ? toMinor({ ...amount, value: await amountAhead(sql, JSON.stringify(line), key) }) : 0n;
    if (used + ahead + toMinor(amount) <= toMinor(limit.max)) continue;
    const queued = ahead > 0n ? `, and ${money(ahead)} waits ahead of it` : '';
    const message = `${formatMoney(amount)} would exceed ${describeLimit(limit)}: ${money(used)} is already used${queued}.`;
    excesses.push({ limit, line, message, byDoubts: spent + toMinor(amount) <= toMinor(limit.max) });
  }
  return excesses;
}

export function frozenBy({ id, reason }: Freeze, { task, call }: Job): Holding {
  const detail = `Payments are frozen (${excerpt(reason)}). An operator ends that with \`countersign unfreeze ${id}\`.`;
  return { line: ['frozen', task.tenant, call.tool], detail };
}

/** The hold on a first send that has its signatures, if there is one. It runs in the claim's transaction. */
export async function holdOn(
  { sql, task, now }: Locked,
  job: Job,
  facts: Facts,
  approval: Request | undefined,
  excesses: Excess[],
): Promise<Holding | undefined> {
  const { tool } = job;
  const { freeze, breaker } = await obstaclesTo(sql, task.tenant, tool.name);
  if (freeze) return frozenBy(freeze, job);

  // Signers saw a date, so a tool that now names an earlier one does not bring it forward.
  const until = new Date(Math.max(facts.dueAt?.getTime() ?? 0, Date.parse(approval?.body.dueAt ?? '') || 0));
  if (until > now)
    return {
      line: ['not_before', task.tenant, tool.name],
      detail: `It is not due until ${until.toISOString()}.`,
      until,
    };

  const waiting = excesses.find(({ limit }) => limit.whenExceeded === 'wait');
  if (waiting) return { line: waiting.line, detail: `${waiting.message} It is sent when there is room.` };

  if (!breaker || breaker.unknowns < tool.breaker) return undefined;
  // The doubts that opened the breaker may be what fills a limit, so a call that it would refuse stays held.
  const crowdedOut = excesses.some(({ limit, byDoubts }) => limit.whenExceeded === 'refuse' && byDoubts);
  if ((await takeProbe(sql, task.tenant, tool.name)) && !crowdedOut) return undefined;
  const detail = `The last ${breaker.unknowns} sends of ${tool.name} all ended unknown. One call is let through now and then, and all go on at the provider's first definite answer.`;
  return { line: ['breaker', task.tenant, tool.name], detail };
}

/** `wakeAt` is a reason of the call's own to look again, such as the deadline of its signatures. */
export async function holdCall(
  { sql, task, now }: Locked,
  { call }: Job,
  { line, detail, until }: Holding,
  wakeAt?: Date | string | null,
): Promise<void> {
  const [hold] = line;
  const times = [until, wakeAt].flatMap((time) => (time ? new Date(time).getTime() - now.getTime() : []));
  const about = { hold, until: until?.toISOString() };
  const afterMs = Math.min(LONGEST_SLEEP_MS, ...times);
  await delayCall(sql, call.key, { status: 'blocked', detail, ...about }, afterMs, { line: JSON.stringify(line) });
  if (call.line && call.delay?.hold === hold) return;
  const { key, tool, businessKey, amount } = call;
  await publish(sql, task.id, { type: 'effect.held', key, tool, businessKey, amount, reason: detail, ...about });
}

/** Which calls of a line could now pass, or undefined if none. Waking too many costs time and no money. */
async function whoMayGo({ database: { sql }, limits, catalog }: Services, line: Line): Promise<Waking | undefined> {
  const [hold, tenant, of, payee = null] = line;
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
      const { spent, reserved } = await usageOf(sql, limit, tenant, payee);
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
