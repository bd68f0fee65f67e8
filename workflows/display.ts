// What an operator reads of a workflow in the Temporal UI: its search attributes and its current details. Nothing acts on it.
import { setCurrentDetails, upsertSearchAttributes, workflowInfo } from '@temporalio/workflow';
import { limits } from '../protocol/limits.js';
import { ATTENTION, ATTRIBUTES, type Attention, type Ending, type Report } from '../protocol/messages.js';
import { type Effect, isInDoubt, notDone } from '../protocol/task.js';
import { describeChildren, describeTask, effectLines, type Parked } from './details.js';

const STATE = { name: ATTRIBUTES.state, type: 'KEYWORD' } as const;
const FLAGS = { name: ATTENTION, type: 'KEYWORD_LIST' } as const;

/** Each change is an event in history, so only changes are written. */
export function showState(state: string, needs: Partial<Record<Attention, boolean>>): void {
  const flags = (Object.keys(needs) as Attention[]).filter((name) => needs[name]);
  const shown = workflowInfo().typedSearchAttributes;
  const changes = [
    ...(state === shown.get(STATE) ? [] : [{ key: STATE, value: state }]),
    ...(flags.join() === (shown.get(FLAGS) ?? []).join()
      ? []
      : [{ key: FLAGS, value: flags.length > 0 ? flags : null }]),
  ];
  if (changes.length > 0) upsertSearchAttributes(changes);
}

export class Display {
  /** Whether any activity has reported. */
  begun = false;
  private readonly effects = new Map<string, Effect>();
  private readonly parked = new Map<string, Parked>();
  private ending: Ending | undefined;
  private isParent = false;

  note(report: Report): Report {
    this.begun = true;
    this.isParent ||= report.wait?.what === 'children';
    for (const effect of report.effects ?? []) this.effects.set(effect.key, effect);
    const [oldest] = this.effects.keys();
    if (oldest && this.effects.size > limits.effectsListed) this.effects.delete(oldest);
    return report;
  }

  get effectLines(): string[] {
    return effectLines([...this.effects.values()]);
  }

  isInDoubt(key: string): boolean {
    return isInDoubt(this.effects.get(key)?.status);
  }

  /** Shows what a call or a step waits for, or that it no longer waits. */
  park(key: string, parked: Parked | undefined): void {
    if (parked) this.parked.set(key, parked);
    else this.parked.delete(key);
    this.publish();
  }

  end(ending: Ending): void {
    this.ending = ending;
    this.parked.clear();
    this.publish();
  }

  private publish(): void {
    const parked = [...this.parked.values()];
    const effects = [...this.effects.values()];
    const waiting = parked.some(({ requestId }) => requestId) ? 'needs_signature' : 'waiting';
    const state = this.ending?.status ?? (parked.length > 0 ? waiting : 'running');
    const needs: Record<Attention, boolean> = {
      in_doubt: effects.some(({ status }) => isInDoubt(status)),
      held: parked.some(({ hold }) => hold),
      not_done: notDone(effects).length > 0,
    };
    showState(state, needs);
    const { workflowId, namespace } = workflowInfo();
    const children = this.isParent ? [describeChildren(workflowId, namespace)] : [];
    setCurrentDetails([describeTask(this.ending, parked, effects), ...children].join('\n\n'));
  }
}
