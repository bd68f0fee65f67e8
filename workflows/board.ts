import { defineQuery, setCurrentDetails, setHandler, upsertMemo, upsertSearchAttributes } from '@temporalio/workflow';
import { limits } from '../protocol/limits.js';
import {
  ATTRIBUTES,
  type Handover,
  type Memo,
  NEEDS_SIGNATURE,
  type Parked,
  REQUEST_QUERY,
  STATUS_QUERY,
  type StatusAnswer,
} from '../protocol/messages.js';
import type { OpenRequest } from '../protocol/request.js';
import { type Effect, NO_USAGE, type TaskStatus, type Usage } from '../protocol/task.js';
import { codeSpan } from '../protocol/text.js';
import { describeTask } from './details.js';

// The memo is copied into every listing, and into history on every change.
const MEMO_CHARS = 16_000;

function inboxOf(open: OpenRequest[]): Memo {
  const memo = { requests: [] as OpenRequest[], moreRequests: [] as string[] };
  let room = MEMO_CHARS;
  for (const { trail, ...request } of open) {
    room -= JSON.stringify(request).length;
    if (room >= 0) memo.requests.push(request);
    else memo.moreRequests.push(request.id);
  }
  return memo;
}

/** What a workflow shows of itself: its queries, memo, search attributes and current details. Nothing acts on it. */
export class Board {
  admitted: boolean;
  usage: Usage;
  private readonly effects: Map<string, Effect>;
  private readonly parked: Map<string, Parked>;
  private result: TaskStatus | undefined;
  private shown: { state: string; inbox: string };

  constructor(
    private readonly taskId: string,
    handover?: Handover,
  ) {
    this.admitted = handover !== undefined;
    this.usage = handover?.usage ?? NO_USAGE;
    this.effects = new Map(handover?.effects.map((effect) => [effect.key, effect]));
    this.parked = new Map(handover?.parked);
    // A new run inherits whatever the last one showed, so it shows its own state afresh.
    this.shown = handover ? { state: '', inbox: '' } : { state: 'running', inbox: JSON.stringify(inboxOf([])) };
    setHandler(defineQuery<StatusAnswer>(STATUS_QUERY), () => ({ ...this.status(), admitted: this.admitted }));
    setHandler(defineQuery<OpenRequest | undefined, [string]>(REQUEST_QUERY), (id) =>
      this.requests().find((request) => request.id === id),
    );
  }

  noteEffect(effect: Effect): void {
    this.effects.set(effect.key, effect);
    const [oldest] = this.effects.keys();
    if (oldest && this.effects.size > limits.effectsListed) this.effects.delete(oldest);
  }

  park(key: string, parked: Parked): void {
    const earlier = this.parked.get(key)?.wait;
    const since = earlier?.what === parked.wait.what && !parked.request ? earlier.since : parked.wait.since;
    this.parked.set(key, { ...parked, wait: { ...parked.wait, since } });
    this.publish();
  }

  unpark(key: string): void {
    this.parked.delete(key);
    this.publish();
  }

  noteSignatures(requestId: string, signatures: OpenRequest['signatures'], closed: boolean): void {
    for (const [key, { wait, request }] of this.parked) {
      if (request?.id !== requestId) continue;
      if (closed) this.unpark(key);
      else this.park(key, { wait, request: { ...request, signatures } });
    }
  }

  end(result: TaskStatus): void {
    this.result = result;
    this.parked.clear();
    this.publish();
  }

  handover(): Pick<Handover, 'effects' | 'usage' | 'parked'> {
    // A larger request would risk the payload limit. It shows again as soon as its activity has run.
    const parked = [...this.parked].filter((entry) => JSON.stringify(entry).length <= MEMO_CHARS);
    return { effects: [...this.effects.values()], usage: this.usage, parked };
  }

  private requests(): OpenRequest[] {
    return [...this.parked.values()].flatMap(({ request }) => request ?? []);
  }

  private status(): TaskStatus {
    const waitingFor = [...this.parked.values()].map(({ wait }) => wait);
    const progress = { taskId: this.taskId, effects: [...this.effects.values()], usage: this.usage };
    return (
      this.result ??
      (waitingFor.length ? { ...progress, status: 'waiting', waitingFor } : { ...progress, status: 'running' })
    );
  }

  private publish(): void {
    const { status, effects, error } = this.status();
    const requests = this.requests();
    const memo = inboxOf(requests);
    const showing = { state: requests.length > 0 ? NEEDS_SIGNATURE : status, inbox: JSON.stringify(memo) };
    if (showing.inbox !== this.shown.inbox) upsertMemo({ ...memo });
    if (showing.state !== this.shown.state) {
      upsertSearchAttributes([{ key: { name: ATTRIBUTES.state, type: 'KEYWORD' }, value: showing.state }]);
    }
    this.shown = showing;
    const headline = this.result ? `Ended as ${status}` : `Working on step ${this.usage.steps}`;
    setCurrentDetails(
      describeTask(error ? `${headline}: ${codeSpan(error.message)}` : headline, [...this.parked.values()], effects),
    );
  }
}
