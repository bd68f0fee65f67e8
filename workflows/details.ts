import { childPrefixOf, runOfChildren } from '../protocol/ids.js';
import type { Ending, Waiting } from '../protocol/messages.js';
import { formatMoney } from '../protocol/money.js';
import { kindNamed } from '../protocol/request-kinds.js';
import { type Effect, notDone } from '../protocol/task.js';
import { codeSpan, shellWord } from '../protocol/text.js';
import { uiLink } from '../protocol/workflow-options.js';

export type Parked = Waiting & { label: string };

const EFFECTS_SHOWN = 20;

const HEADINGS: Partial<Record<Waiting['what'], string>> = {
  settlement: 'Waiting for the bank to settle',
  children: 'Waiting for the children of',
  worker: 'Waiting for a worker that can run',
  blocked: 'Waiting for another call, or for a decision to be judged, before',
};

function commandFor(requestId: string, verdict: string): string {
  const id = shellWord(requestId);
  if (verdict === 'answer') return `countersign answer ${id} --value JSON --key FILE`;
  if (verdict === 'approve' || verdict === 'reject') return `countersign ${verdict} ${id} --key FILE`;
  return `countersign resolve ${id} --${verdict.replace('_', '-')} --key FILE`;
}

function headingOf({ what, hold }: Parked): string {
  if (hold) return `HELD (${hold.replace('_', ' ')}):`;
  return kindNamed(what)?.heading ?? HEADINGS[what] ?? 'Waiting on a timer, with nobody needed, for';
}

function describeWait(parked: Parked): string[] {
  const { what, label, detail, until, requestId = '', needs = {}, approvedAs } = parked;
  const lines = [
    `Why: ${codeSpan(detail ?? what.replace('_', ' '))}`,
    until && `Until ${until.replace(/T(.{8}).*/, ' $1 UTC')}`,
    requestId && `To read it: ${codeSpan(`countersign show ${shellWord(requestId)}`)}`,
    ...Object.entries(needs).map(
      ([verdict, signers]) =>
        `${verdict === 'reject' ? 'Any one of them' : codeSpan(signers)} can run ${codeSpan(commandFor(requestId, verdict))}`,
    ),
    approvedAs && `It is approved. Until it is sent, this stops it: ${codeSpan(commandFor(approvedAs, 'reject'))}`,
  ];
  return [`### ${headingOf(parked)} ${codeSpan(label)}`, ...lines.flatMap((line) => (line ? `- ${line}` : []))];
}

/** The latest ones, such as `pay_invoice pay:INV-1042 1,250.00 EUR: not applied`. */
export function effectLines(effects: Effect[]): string[] {
  return effects.slice(-EFFECTS_SHOWN).map(({ tool, businessKey, amount, status, settlement }) => {
    const what = [tool, businessKey, amount && formatMoney(amount)].filter(Boolean).join(' ');
    return `${what}: ${status.replace('_', ' ')}${settlement ? `, ${settlement}` : ''}`;
  });
}

function headlineOf(ending: Ending | undefined, effects: Effect[]): string {
  if (!ending) return 'Working';
  const { status, error } = ending;
  const undone = notDone(effects).length;
  const why = error ? `: ${codeSpan(`${error.code}. ${error.message}`)}` : '';
  return `Ended as ${status}${undone > 0 ? `, with ${undone} NOT DONE` : ''}${why}`;
}

/** A section that stays once the wait is over. A run of direct calls is one workflow for all of them. */
export function describeChildren(taskId: string, namespace: string): string {
  const prefixes = [childPrefixOf(taskId), runOfChildren(taskId, '')];
  const query = prefixes.map((prefix) => `WorkflowId STARTS_WITH ${JSON.stringify(prefix)}`).join(' OR ');
  return [
    '### Children',
    `- ${uiLink('Their workflows', namespace, `?query=${encodeURIComponent(query)}`)}`,
    `- To list them all: ${codeSpan(`countersign list --parent ${shellWord(taskId)}`)}`,
  ].join('\n');
}

/** The Markdown of the Temporal UI's current details. Whatever a model or a tool wrote stays inside a code span. */
export function describeTask(ending: Ending | undefined, parked: Parked[], effects: Effect[]): string {
  const sections = parked.length > 0 ? parked.map(describeWait) : [[`### ${headlineOf(ending, effects)}`]];
  if (effects.length > 0) sections.push(['### Effects', ...effectLines(effects).map((line) => `- ${codeSpan(line)}`)]);
  return sections.map((lines) => lines.join('\n')).join('\n\n');
}
