import { existsSync } from 'node:fs';
import type { Settings } from '../../config/settings.js';
import { formatDuration } from '../../protocol/duration.js';
import type { Json } from '../../protocol/json.js';
import { kindNamed } from '../../protocol/request-kinds.js';
import { countsLine } from '../../protocol/tally.js';
import type { ChildCounts, Effect, TaskStatus, Usage, Wait } from '../../protocol/task.js';
import { shellWord } from '../../protocol/text.js';
import { APPROVER_KEY, devFile } from '../dev/folder.js';
import { fields, keysText, moneyText, table, taskLink } from '../format.js';

export const indented = (lines: string[]): string[] => lines.map((line) => `  ${line}`);

/** A heading and its lines, or nothing. Indenting keeps a model's text from passing for a heading. */
export const section = (heading: string, lines: string[]): string[] =>
  lines.length > 0 ? ['', heading, ...indented(lines)] : [];

export const missingWorker = ({ waitingFor }: TaskStatus): Wait | undefined =>
  waitingFor?.find(({ what }) => what === 'worker');

/** The commands that read and answer a request. */
export function answerLines(kind: Wait['what'], requestId: string): string[] {
  const id = shellWord(requestId);
  const key = `--key ${existsSync(devFile(APPROVER_KEY)) ? devFile(APPROVER_KEY) : 'FILE'}`;
  const verdicts = kindNamed(kind)?.verdicts ?? ['retry', 'abort'];
  const show = `countersign show ${id}`;
  if (verdicts.includes('answer')) return [show, `countersign answer ${id} --value JSON ${key}`];
  if (verdicts.includes('approve')) return [show, `countersign approve ${id} ${key}`];
  const flags = verdicts.map((verdict) => `--${verdict.replace('_', '-')}`);
  return [show, `countersign resolve ${id} ${key} with ${flags.slice(0, -1).join(', ')} or ${flags.at(-1)}`];
}

/** `approval, held: limit` */
export function waitsInBrief(waits: Wait[] = []): string {
  const briefs = waits.map(({ what, hold, until }) =>
    hold === 'not_before' ? `due ${until}` : hold ? `held: ${hold}` : what,
  );
  return [...new Set(briefs)].join(', ').replaceAll('_', ' ');
}

export function waitLines(wait: Wait): string[] {
  const { what, hold, label, since, requestId, approvedAs, nextAttempt, lastError, detail } = wait;
  if (what === 'lost' || (what === 'worker' && !nextAttempt)) return [lastError ?? 'No worker is answering.'];
  return [
    `${(hold ? `held (${hold})` : what).replace('_', ' ')}: ${label}, since ${since}`,
    ...indented(detail ? [detail] : []),
    ...indented(fields({ 'Last error:': lastError, 'Next attempt:': nextAttempt })),
    ...indented(requestId ? answerLines(what, requestId) : []),
    ...indented(
      approvedAs ? [`Until it is sent, this stops it: countersign reject ${shellWord(approvedAs)} --key FILE`] : [],
    ),
  ];
}

export function effectCells({ tool, amount, settlement, ...effect }: Effect): (string | undefined)[] {
  const status = effect.approved ? 'approved' : effect.status;
  const remarks = [settlement, effect.mandate && `mandate ${effect.mandate}`].filter(Boolean).join(', ');
  return [remarks ? `${status} (${remarks})` : status, tool, keysText(effect), moneyText(amount)];
}

const usageText = ({ steps, tokens, workingMs }: Usage): string =>
  `${steps} ${steps === 1 ? 'step' : 'steps'}, ${tokens} tokens, ${formatDuration(workingMs)} of work`;

function outputLines(output: Json | undefined): string[] {
  if (output === undefined) return [];
  return (typeof output === 'string' ? output : JSON.stringify(output, null, 2)).split(/\r?\n/);
}

const childLines = (taskId: string, counts: ChildCounts): string[] => [
  countsLine({ counts }),
  ...(counts.notDone > 0 ? [`${counts.notDone} left something NOT DONE`] : []),
  `countersign list --parent ${shellWord(taskId)}`,
];

export function statusLines(settings: Settings, task: TaskStatus): string[] {
  const { taskId, status, error, usage, effects, waitingFor = [], output, incomplete, parent, children } = task;
  return [
    ...fields({
      Task: taskId,
      Status: status,
      Parent: parent,
      Error: error && `${error.code}: ${error.message}`,
      Usage: usageText(usage),
      Effects: incomplete ?? (effects.length > 0 ? undefined : `none${children ? ' of its own' : ''}`),
      History: taskLink(settings, taskId),
    }),
    ...section('Effects', table(effects.map((effect) => [effect.key.slice(0, 12), ...effectCells(effect)]))),
    ...section('Children', children ? childLines(taskId, children) : []),
    ...section('Waiting for', waitingFor.flatMap(waitLines)),
    ...section('Output', outputLines(output)),
  ];
}
