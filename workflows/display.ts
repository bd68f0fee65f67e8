import { defineQuery, setCurrentDetails, setHandler, upsertMemo, upsertSearchAttributes } from '@temporalio/workflow';
import { limits } from '../protocol/limits.js';
import {
  ATTENTION,
  ATTRIBUTES,
  type Attention,
  type Handover,
  type Judgement,
  NEEDS_SIGNATURE,
  type Parked,
  REQUEST_QUERY,
  STATUS_QUERY,
  type StatusAnswer,
} from '../protocol/messages.js';
import type { OpenRequest } from '../protocol/request.js';
import { type Effect, isInDoubt, NO_USAGE, notDone, type TaskStatus, type Usage } from '../protocol/task.js';
import { codeSpan } from '../protocol/text.js';
import { isFormat2 } from './activities.js';
import { describeTask } from './details.js';
import { inboxOf, MEMO_CHARS, memoOf, notesOf } from './memo.js';

/** What a workflow shows of itself: its queries, memo, search attributes and current details. Nothing acts on it. */
export class Display {
  admitted: boolean;
  usage: Usage;
  /** The namespace is known to have the `ATTENTION` attribute. */
  mayFlag: boolean;
  private readonly effects: Map<string, Effect>;
  private readonly parked: Map<string, Parked>;
  /** By their call's key, the approvals that can still be rejected. */
  private readonly approved = new Map<string, OpenRequest>();
  private result: TaskStatus | undefined;
  private shown: { state: string; inbox: string; notes: string; attention: string };

  constructor(
    private readonly taskId: string,
    handover?: Handover,
  ) {
    this.admitted = handover !== undefined;
    this.usage = handover?.usage ?? NO_USAGE;
    this.mayFlag = handover?.mayFlag ?? false;
    this.effects = new Map(handover?.effects.map((effect) => [effect.key, effect]));
    this.parked = new Map(handover?.parked);
    // A new run inherits whatever the last one showed, so it shows its own state afresh.
    const fresh = {
      state: 'running',
      inbox: JSON.stringify(inboxOf([])),
      notes: JSON.stringify(notesOf([])),
      attention: '',
    };
    this.shown = handover ? { ...fresh, state: '', inbox: '', attention: this.mayFlag ? '?' : '' } : fresh;
    setHandler(defineQuery<StatusAnswer>(STATUS_QUERY), () => ({ ...this.status(), admitted: this.admitted }));
    setHandler(defineQuery<OpenRequest | undefined, [string]>(REQUEST_QUERY), (id) =>
      [...this.requests(), ...this.approved.values()].find((request) => request.id === id),
    );
  }

  noteEffect(effect: Effect): void {
    this.effects.set(effect.key, effect);
    const [oldest] = this.effects.keys();
    if (oldest && this.effects.size > limits.effectsListed) this.effects.delete(oldest);
  }

  isInDoubt(key: string): boolean {
    return isInDoubt(this.effects.get(key)?.status);
  }

  noteApproved(key: string, approval: OpenRequest | undefined): void {
    if (approval) this.approved.set(key, approval);
    else this.approved.delete(key);
  }

  park(key: string, parked: Parked): void {
    const earlier = this.parked.get(key)?.wait;
    const same = earlier?.what === parked.wait.what && earlier.hold === parked.wait.hold && !parked.request;
    this.parked.set(key, { ...parked, wait: { ...parked.wait, since: same ? earlier.since : parked.wait.since } });
    this.publish();
  }

  unpark(key: string): void {
    this.parked.delete(key);
    this.publish();
  }

  noteSignatures({ id, signatures, closed, approved }: Judgement['changed'][number]): void {
    for (const [key, request] of this.approved) if (request.id === id && !approved) this.approved.delete(key);
    for (const [key, { wait, request }] of this.parked) {
      if (request?.id !== id) continue;
      if (approved) this.approved.set(key, { ...request, signatures });
      if (closed) this.unpark(key);
      else this.park(key, { wait, request: { ...request, signatures } });
    }
  }

  end(result: TaskStatus): void {
    this.result = result;
    this.parked.clear();
    this.approved.clear();
    this.publish();
  }

  handover(): Pick<Handover, 'effects' | 'usage' | 'parked' | 'mayFlag'> {
    // A larger request would risk the payload limit. It shows again as soon as its activity has run.
    const parked = [...this.parked].filter((entry) => JSON.stringify(entry).length <= MEMO_CHARS);
    return { effects: [...this.effects.values()], usage: this.usage, parked, mayFlag: this.mayFlag };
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

  private attention({ effects, waitingFor = [] }: TaskStatus): Attention[] {
    const needs: Record<Attention, boolean> = {
      in_doubt: effects.some(({ status }) => isInDoubt(status)),
      held: waitingFor.some(({ hold }) => hold),
      not_done: notDone(effects).length > 0,
    };
    return this.mayFlag ? (Object.keys(needs) as Attention[]).filter((name) => needs[name]) : [];
  }

  private publish(): void {
    const task = this.status();
    const { status, effects, error } = task;
    const [parked, requests, attention] = [[...this.parked.values()], this.requests(), this.attention(task)];
    const showing = {
      state: requests.length > 0 ? NEEDS_SIGNATURE : status,
      inbox: JSON.stringify(inboxOf(requests)),
      notes: JSON.stringify(notesOf(parked)),
      attention: attention.join(),
    };
    const changed = (part: keyof typeof showing): boolean => showing[part] !== this.shown[part];
    if (changed('inbox') || (changed('notes') && isFormat2()))
      upsertMemo({ ...memoOf(parked, [...this.approved.values()]) });
    const attributes = [
      ...(changed('state')
        ? [{ key: { name: ATTRIBUTES.state, type: 'KEYWORD' as const }, value: showing.state }]
        : []),
      ...(changed('attention') && isFormat2()
        ? [{ key: { name: ATTENTION, type: 'KEYWORD_LIST' as const }, value: attention.length > 0 ? attention : null }]
        : []),
    ];
    if (attributes.length > 0) upsertSearchAttributes(attributes);
    this.shown = showing;
    const undone = notDone(effects).length;
    const ending = `Ended as ${status}${undone > 0 ? `, with ${undone} NOT DONE` : ''}`;
    const headline = this.result ? ending : `Working on step ${this.usage.steps}`;
    setCurrentDetails(describeTask(error ? `${headline}: ${codeSpan(error.message)}` : headline, parked, effects));
  }
}
