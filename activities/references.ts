// What Temporal gets of the engine's reports: IDs, tools, business keys, amounts, statuses and waits. With `excerpts`, which
// a payload key or `dev` turns on, it also gets the words that make its UI easier to read.
import type { CallReport, EngineReport } from '../engine/reports.js';
import type { CallRef, Ending, Report, Waiting } from '../protocol/messages.js';
import { formatMoney } from '../protocol/money.js';
import { describeRules } from '../protocol/request.js';
import type { Effect, TaskStatus } from '../protocol/task.js';
import { excerpt, shellWord } from '../protocol/text.js';

const EFFECTS_SHOWN = 100;

export function referenceTo({ key, step, tool, label, queue }: CallRef, excerpts: boolean): CallRef {
  return { key, step, tool, label: excerpts ? label : tool, queue };
}

/** A list of keys can be long, and only its first is shown. */
const brief = ({ businessKeys, ...effect }: Effect): Effect => effect;

const labelOf = ({ tool, businessKey, amount }: Effect): string =>
  [tool, businessKey && excerpt(businessKey, 60), amount && formatMoney(amount)].filter(Boolean).join(' ');

function endingOf({ taskId, status, error, output }: TaskStatus, excerpts: boolean): Ending {
  const message = excerpts ? error?.message : `To read why: countersign status ${shellWord(taskId)}`;
  return {
    status: status as Ending['status'],
    ...(error && { error: { code: error.code, message: excerpt(message ?? '', 2000) } }),
    ...(excerpts && output !== undefined && { output: excerpt(JSON.stringify(output), 2000) }),
  };
}

function waitIn(report: EngineReport): Waiting | undefined {
  if ('request' in report) {
    const { id, kind, policy, deadline, detail } = report.request;
    return {
      what: kind,
      requestId: id,
      needs: Object.fromEntries(Object.entries(policy).map(([verdict, rules]) => [verdict, describeRules(rules)])),
      until: deadline ?? undefined,
      afterMs: report.recheckAfterMs,
      detail: excerpt([report.notice, detail].filter(Boolean).join(' '), 2000),
    };
  }
  if (!('retryAfterMs' in report)) return undefined;
  const held = report.status === 'held' && { hold: report.hold, until: report.until };
  return { what: report.status, afterMs: report.retryAfterMs, detail: report.detail, ...held };
}

function effectsIn(report: EngineReport): Effect[] {
  if ('result' in report) return report.result.effects;
  if ('effects' in report) return report.effects;
  if ('refused' in report) return report.refused ?? [];
  return 'effect' in report && report.effect ? [report.effect] : [];
}

export function forTemporal(report: EngineReport, excerpts: boolean): Report {
  const { label, effect, approved } = report as Pick<CallReport, 'label' | 'effect' | 'approved'>;
  const wait = waitIn(report);
  const ended = 'result' in report ? report.result : 'ended' in report ? report.ended : undefined;
  const calls = 'calls' in report ? report.calls : 'next' in report && report.next ? [report.next] : undefined;
  const effects = effectsIn(report).slice(-EFFECTS_SHOWN).map(brief);
  return {
    status: report.status,
    label: excerpts ? label : effect && labelOf(effect),
    excerpt: excerpts && 'excerpt' in report ? report.excerpt : undefined,
    effects: effects.length > 0 ? effects : undefined,
    wait: wait && { ...wait, approvedAs: approved?.id, detail: excerpts ? wait.detail : undefined },
    calls: calls?.map((call) => referenceTo(call, excerpts)),
    others: 'others' in report ? report.others?.map((call) => referenceTo(call, excerpts)) : undefined,
    queue: 'queue' in report ? report.queue : undefined,
    step: 'step' in report ? report.step : undefined,
    retrieve: 'retrieve' in report ? report.retrieve : undefined,
    ended: ended && endingOf(ended, excerpts),
  };
}
