import type { Parked } from '../protocol/messages.js';
import { formatMoney } from '../protocol/money.js';
import { describeRules, type OpenRequest, type RequestKind, type Verdict } from '../protocol/request.js';
import type { Effect, Wait } from '../protocol/task.js';
import { codeSpan, shellWord } from '../protocol/text.js';

const EFFECTS_SHOWN = 20;

const readable = (time: string): string => time.replace(/T(.{8}).*/, ' $1 UTC');

function commandFor(requestId: string, verdict: Verdict): string {
  const id = shellWord(requestId);
  if (verdict === 'answer') return `countersign answer ${id} --value JSON --key FILE`;
  if (verdict === 'approve' || verdict === 'reject') return `countersign ${verdict} ${id} --key FILE`;
  return `countersign resolve ${id} --${verdict.replace('_', '-')} --key FILE`;
}

const HEADINGS: Partial<Record<RequestKind, string>> = {
  unknown_outcome: 'IN DOUBT: nobody knows what became of',
  question: 'Waiting for an answer to',
};

function describeRequest({ label, detail }: Wait, request: OpenRequest): string[] {
  const signed = request.signatures.map(({ name }) => codeSpan(name)).join(', ');
  return [
    `### ${HEADINGS[request.kind] ?? 'Waiting for a signature on'} ${codeSpan(label)}`,
    ...(detail ? [`- Note: ${codeSpan(detail)}`] : []),
    `- Why: ${codeSpan(request.detail)}`,
    ...(request.payee ? [`- Payee: ${codeSpan(request.payee)}`] : []),
    `- Open since ${readable(request.openedAt)}${request.deadline ? `, until ${readable(request.deadline)}` : ''}`,
    `- Signed so far by ${signed || 'nobody'}`,
    `- To read it: ${codeSpan(`countersign show ${shellWord(request.id)}`)}`,
    ...Object.entries(request.policy).map(([verdict, rules]) => {
      const signers = verdict === 'reject' ? 'Any one of them' : codeSpan(describeRules(rules));
      return `- ${signers} can run ${codeSpan(commandFor(request.id, verdict as Verdict))}`;
    }),
  ];
}

function describeWait({ wait, request }: Parked): string[] {
  if (request) return describeRequest(wait, request);
  const rejecting = wait.approvedAs
    ? [`- It is approved. Until it is sent, this stops it: ${codeSpan(commandFor(wait.approvedAs, 'reject'))}`]
    : [];
  if (wait.what === 'settlement')
    return [`### Waiting for the bank to settle ${codeSpan(wait.label)}`, `- Since ${readable(wait.since)}`];
  if (wait.hold) {
    const heading = `### HELD (${wait.hold.replace('_', ' ')}): ${codeSpan(wait.label)}`;
    return [heading, `- ${codeSpan(wait.detail ?? '')}`, `- Held since ${readable(wait.since)}`, ...rejecting];
  }
  return [
    `### Waiting ${wait.what === 'worker' ? 'for a worker that can run' : 'on a timer for'} ${codeSpan(wait.label)}`,
    `- Why: ${wait.what.replace('_', ' ')}, since ${readable(wait.since)}`,
    ...(wait.lastError ? [`- Last error: ${codeSpan(wait.lastError)}`] : []),
    `- Next attempt at ${readable(wait.nextAttempt ?? '')}.${wait.what === 'worker' ? '' : ' Nobody needs to act.'}`,
    ...rejecting,
  ];
}

function describeEffect({ tool, businessKey, amount, status, settlement }: Effect): string {
  const what = [tool, businessKey, amount && formatMoney(amount)].filter(Boolean).join(' ');
  return `- ${codeSpan(what)}: ${status.replace('_', ' ')}${settlement ? `, ${settlement}` : ''}`;
}

/** The Markdown of the Temporal UI's current details. Whatever a model or a tool wrote stays inside a code span. */
export function describeTask(headline: string, parked: Parked[], effects: Effect[]): string {
  const sections = parked.length > 0 ? parked.map(describeWait) : [[`### ${headline}`]];
  if (effects.length > 0) sections.push(['### Effects', ...effects.slice(-EFFECTS_SHOWN).map(describeEffect)]);
  return sections.map((lines) => lines.join('\n')).join('\n\n');
}
