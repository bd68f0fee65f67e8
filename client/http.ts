// A client's side of the HTTP door.

import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { peekClaims } from '../auth/identity.js';
import type { Settings } from '../config/settings.js';
import { bounded, within } from '../protocol/bounded.js';
import { backoff } from '../protocol/duration.js';
import { CountersignError, type ErrorCode, messageOf } from '../protocol/errors.js';
import { isObject } from '../protocol/json.js';
import { limits } from '../protocol/limits.js';
import { excerpt } from '../protocol/text.js';
import type { Service } from '../service/local.js';
import { type Name, OPERATIONS, placesOf } from '../service/table.js';

/** A function is asked before each request, so it can renew a token that expires. */
export type TokenSource = string | undefined | (() => string | undefined | Promise<string | undefined>);

interface Exchange {
  target: URL;
  /** Only a POST has a body. */
  body?: object;
  /** A token to send in place of the client's own. */
  token?: string;
  once?: true;
  file?: 'body' | 'answer';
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
  // Text that is no JWT stays out of a header, and out of the error that a bad header would raise.
  if (/^[\w.=-]+$/.test(token.trim())) return `Bearer ${token.trim()}`;
  throw new CountersignError('refused', 'The token was refused: it is not a JWT.');
}

function requestFor({ body, file }: Exchange, authorization: string): RequestInit {
  if (!body) return { headers: { authorization } };
  const { type, data } = file
    ? (body as { type: string; data: Uint8Array<ArrayBuffer> })
    : { type: 'application/json', data: JSON.stringify(body) };
  return { method: 'POST', headers: { authorization, 'content-type': type }, body: data };
}

async function answerOf(response: Response, origin: string, { file }: Exchange): Promise<unknown> {
  if (response.ok && file === 'answer') {
    const data = new Uint8Array(await bounded(response, limits.fileBytes).arrayBuffer());
    return { type: response.headers.get('content-type'), data };
  }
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

/** Puts each field of an operation's input where its route takes it. */
function exchangeFor(base: string, name: Name, input: object): Exchange {
  const { method, path, placeOf } = placesOf(OPERATIONS[name]);
  const { once, file } = OPERATIONS[name];
  const fields = Object.entries(input).filter(([, value]) => value !== undefined);
  const placed = (place: string): Record<string, string> =>
    Object.fromEntries(fields.filter(([field]) => placeOf(field) === place));
  const target = new URL(
    base + path.replace(/\{(\w+)\}/g, (_, field) => encodeURIComponent(placed('path')[field]?.toWellFormed() ?? '')),
  );
  target.search = new URLSearchParams(placed('query')).toString();
  return { target, body: method === 'POST' ? placed('body') : undefined, once, file };
}

export function serviceOverHttp(settings: Settings, url: string, source: TokenSource): Service {
  const { origin, pathname } = baseOf(url);
  const closing = new AbortController();
  const closed = closing.signal;
  // Every open request listens for this signal.
  setMaxListeners(0, closed);
  /** A task is read with the token that started it, for as long as that is valid. */
  const tokens = new Map<string, string>();
  let reached = false;

  async function attempt(asked: Exchange): Promise<unknown> {
    const { target, token, once } = asked;
    const authorization = bearer(token ?? (typeof source === 'function' ? await source() : source));
    const request = requestFor(asked, authorization);
    const exchange = async (signal: AbortSignal): Promise<unknown> =>
      answerOf(await fetch(target, { ...request, redirect: 'manual', signal }), origin, asked);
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

  function remember(taskId: string, token: string): void {
    tokens.delete(taskId);
    tokens.set(taskId, token);
    const [oldest] = tokens.keys();
    if (oldest && tokens.size > TOKENS_KEPT) tokens.delete(oldest);
  }

  return {
    settings,
    async call(name, input, { token, taskId = '' } = {}) {
      const exchange = exchangeFor(origin + pathname.replace(/\/$/, ''), name, input);
      const answer = await send<{ taskId: string; tasks: { taskId: string }[] }>({
        ...exchange,
        token: token ?? tokenOf(taskId),
      });
      if ((name === 'startTask' || name === 'createMandate') && token) remember(answer.taskId, token);
      if (name === 'startRun' && token)
        for (const task of answer.tasks.slice(-TOKENS_KEPT)) remember(task.taskId, token);
      return answer as never;
    },
    close: async () => closing.abort(),
  };
}
