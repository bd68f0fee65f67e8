// A client's side of the HTTP door.
import { setTimeout as sleep } from 'node:timers/promises';
import { peekClaims } from '../auth/identity.js';
import { within } from '../protocol/deadline.js';
import { backoff } from '../protocol/duration.js';
import { CountersignError, type ErrorCode, messageOf } from '../protocol/errors.js';
import { tenantOf } from '../protocol/ids.js';
import { isObject } from '../protocol/json.js';
import { limits } from '../protocol/limits.js';
import { excerpt } from '../protocol/text.js';

/** A function is asked before each request, so it can renew a token that expires. */
export type TokenSource = string | undefined | (() => string | undefined | Promise<string | undefined>);

type Query = Record<string, string | number | boolean | Date | undefined>;

interface Exchange {
  path: string;
  query?: Query;
  /** With one, it is a POST. */
  body?: object;
  /** In place of the client's own. */
  token?: string;
  /** Doing it twice would not be the same as doing it once. */
  once?: true;
}

export interface Http {
  send<Answer>(exchange: Exchange): Promise<Answer>;
  /** Follows `next` until it has `count` items. */
  list<Item>(path: string, query: Query, count?: number): Promise<Item[]>;
  /** Addresses a task, or a request of it, by its whole ID. */
  about(kind: 'tasks' | 'requests', id: string, taskId?: string): Required<Pick<Exchange, 'path' | 'query'>> & Exchange;
  /** Has a task read with the token that started it, for as long as that is valid. */
  remember(taskId: string, token: string): void;
  tokenOf(taskId: string): string | undefined;
}

const TOKENS_KEPT = 10_000;
const ANSWER_DEADLINE_MS = limits.waitMs + 30_000;
/** Long enough for a door to be restarted. */
const OUTAGE_PATIENCE_MS = 15_000;
const RATE_PATIENCE_MS = 60_000;

function baseOf(url: string): URL {
  const base = URL.canParse(url.trim()) ? new URL(url.trim()) : undefined;
  if (base && /^https?:$/.test(base.protocol) && !base.username && !base.password) return base;
  throw new CountersignError('invalid_config', 'COUNTERSIGN_URL must be a plain URL, such as http://127.0.0.1:8700.');
}

function bearer(token: string | undefined): string {
  if (!token?.trim()) {
    throw new CountersignError('refused', 'There is no token, and COUNTERSIGN_URL needs one. Set COUNTERSIGN_TOKEN.');
  }
  // Whatever else it is stays out of a header, and out of the error that a bad header would raise.
  if (/^[\w.=-]+$/.test(token.trim())) return `Bearer ${token.trim()}`;
  throw new CountersignError('refused', 'The token was refused: it is not a JWT.');
}

async function answerOf(response: Response, origin: string): Promise<unknown> {
  const answer: unknown = await response.json().catch(() => undefined);
  if (response.ok && isObject(answer)) return answer;
  if (isObject(answer) && typeof answer.code === 'string' && typeof answer.detail === 'string') {
    throw new CountersignError(answer.code as ErrorCode, excerpt(answer.detail, limits.reasonChars));
  }
  const code = response.status === 429 ? 'rate_limited' : 'unavailable';
  throw new CountersignError(
    code,
    `${origin} answered ${response.status}, and not as Countersign does. Check COUNTERSIGN_URL.`,
  );
}

export function openHttp(url: string, source: TokenSource, closed: AbortSignal): Http {
  const { origin, pathname } = baseOf(url);
  const tokens = new Map<string, string>();
  let reached = false;

  async function attempt({ path, query = {}, body, token, once }: Exchange): Promise<unknown> {
    const target = new URL(`${origin}${pathname.replace(/\/$/, '')}/v1/${path}`);
    for (const [name, value] of Object.entries(query)) {
      if (value !== undefined) target.searchParams.set(name, value instanceof Date ? value.toISOString() : `${value}`);
    }
    const authorization = bearer(token ?? (typeof source === 'function' ? await source() : source));
    const request: RequestInit = body
      ? { method: 'POST', headers: { authorization, 'content-type': 'application/json' }, body: JSON.stringify(body) }
      : { headers: { authorization } };
    const exchange = async (signal: AbortSignal): Promise<unknown> =>
      answerOf(await fetch(target, { ...request, redirect: 'manual', signal }), origin);
    return within(ANSWER_DEADLINE_MS, exchange, closed).catch((error: Error) => {
      if (error instanceof CountersignError) throw error;
      const next = once ? 'It may have arrived all the same.' : 'Check COUNTERSIGN_URL.';
      throw new CountersignError('unavailable', `Cannot reach ${origin} (${messageOf(error.cause ?? error)}). ${next}`);
    });
  }

  /** A door that has never answered is more likely a wrong URL than an outage, so that fails at once. */
  function patienceFor({ code }: CountersignError, { once }: Exchange): number {
    if (code === 'rate_limited') return RATE_PATIENCE_MS;
    return code === 'unavailable' && reached && !once ? OUTAGE_PATIENCE_MS : 0;
  }

  async function send<Answer>(exchange: Exchange): Promise<Answer> {
    for (let failingSince: number | undefined; ; ) {
      try {
        const answer = await attempt(exchange);
        reached = true;
        return answer as Answer;
      } catch (error) {
        failingSince ??= Date.now();
        const failingMs = Date.now() - failingSince;
        if (closed.aborted || failingMs >= patienceFor(error as CountersignError, exchange)) throw error;
        await sleep(backoff(failingMs, 2000));
      }
    }
  }

  function tokenOf(taskId: string): string | undefined {
    const token = tokens.get(taskId);
    return token && (!source || Number(peekClaims(token).exp) * 1000 > Date.now()) ? token : undefined;
  }

  return {
    send,
    tokenOf,
    async list<Item>(path: string, query: Query, count = Infinity) {
      const found: Item[] = [];
      for (let cursor: string | null | undefined; cursor !== null && found.length < count; ) {
        const limit = Math.min(count - found.length, limits.pageItems);
        const page = await send<{ items: Item[]; next: string | null }>({ path, query: { ...query, limit, cursor } });
        found.push(...page.items);
        cursor = page.next;
      }
      return found;
    },
    // The tenant goes along, or another tenant's ID would reach the token's own task of the same name.
    about: (kind, id, taskId = id) => ({
      path: `${kind}/${encodeURIComponent(id.slice(id.indexOf('/') + 1).toWellFormed())}`,
      query: { tenant: tenantOf(id) },
      token: tokenOf(taskId),
    }),
    remember(taskId, token) {
      tokens.delete(taskId);
      tokens.set(taskId, token);
      const [oldest] = tokens.keys();
      if (oldest && tokens.size > TOKENS_KEPT) tokens.delete(oldest);
    },
  };
}
