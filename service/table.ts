// Every command and query. The HTTP routes, their document and the client all come from this table.

import type { z } from 'zod';
import { checkLabel } from '../protocol/ids.js';
import { excerpt } from '../protocol/text.js';
import { type Caller, Denied, WHO } from './caller.js';
import { type Context, invalid, type Operation } from './operation.js';
import { CONTROL_OPERATIONS } from './operations/controls.js';
import { LIST_OPERATIONS } from './operations/decision-lists.js';
import { FILE_OPERATIONS } from './operations/files.js';
import { INBOX_OPERATIONS } from './operations/inbox.js';
import { LEDGER_OPERATIONS } from './operations/ledger.js';
import { MANDATE_OPERATIONS } from './operations/mandates.js';
import { PAYMENT_OPERATIONS } from './operations/payments.js';
import { REQUEST_OPERATIONS } from './operations/requests.js';
import { RUN_OPERATIONS } from './operations/runs.js';
import { SCHEDULE_OPERATIONS } from './operations/schedules.js';
import { TASK_OPERATIONS } from './operations/tasks.js';
import { TOOL_OPERATIONS } from './operations/tools.js';
import { UNDO_OPERATIONS } from './operations/undo.js';
import { UPCOMING_OPERATIONS } from './operations/upcoming.js';

const TABLE = {
  ...TASK_OPERATIONS,
  ...FILE_OPERATIONS,
  ...RUN_OPERATIONS,
  ...REQUEST_OPERATIONS,
  ...LIST_OPERATIONS,
  ...INBOX_OPERATIONS,
  ...LEDGER_OPERATIONS,
  ...UPCOMING_OPERATIONS,
  ...UNDO_OPERATIONS,
  ...PAYMENT_OPERATIONS,
  ...CONTROL_OPERATIONS,
  ...TOOL_OPERATIONS,
  ...MANDATE_OPERATIONS,
  ...SCHEDULE_OPERATIONS,
};

export type Name = keyof typeof TABLE;
export type Input<Of extends Name> = z.input<(typeof TABLE)[Of]['input']>;
/** An operation's output, as it is after a trip through JSON. */
export type Output<Of extends Name> = z.output<(typeof TABLE)[Of]['output']>;

export const OPERATIONS: Record<Name, Operation> = TABLE;

/** A sign-in reads, and beyond that may do only these. */
const SIGN_IN_POSTS: Name[] = [
  'checkSigning',
  'sendDecisions',
  'sendDecisionList',
  'freeze',
  'unfreeze',
  'endMandate',
  'signOut',
];

const PROBLEMS_NAMED = 5;

/** Of a union, the branch that came closest says most. */
function described(issues: z.core.$ZodIssue[]): string[] {
  return issues.slice(0, PROBLEMS_NAMED).flatMap((issue) => {
    const [closest] = issue.code === 'invalid_union' ? issue.errors.toSorted((a, b) => a.length - b.length) : [];
    if (closest) return described(closest);
    return excerpt(issue.path.length > 0 ? `"${issue.path.join('.')}": ${issue.message}.` : `${issue.message}.`);
  });
}

/** Checks the input and the caller, and runs the operation. No front reaches a handler in any other way. */
export async function perform(context: Context, caller: Caller, name: Name, given: unknown): Promise<unknown> {
  const { input: shape, who, find, run, stops, summary, route } = OPERATIONS[name];
  if (caller.signIn && !route.startsWith('GET') && !SIGN_IN_POSTS.includes(name))
    throw new Denied('insufficient_scope', `This takes an identity token, and not a sign-in: ${summary}.`);
  const parsed = shape.safeParse(given);
  if (!parsed.success) throw invalid(described(parsed.error.issues).slice(0, PROBLEMS_NAMED).join(' '));
  if (!caller.verified) checkLabel('name of whoever asks', caller.subject);

  const rule = WHO[who];
  const asker = { ...caller, only: rule.seesAll(caller) ? undefined : caller.subject };
  const target = await find?.(context, asker, parsed.data);
  const scope = rule.lacks?.(caller, target?.owner);
  if (scope)
    throw new Denied('insufficient_scope', `This takes the scope ${scope}, which the token lacks: ${summary}.`, scope);
  const output = await run(context, asker, parsed.data, target);
  if (stops) await (await import('./witnessing.js')).witnessNow(context);
  return output;
}

/** How a route takes an operation's input. */
export function placesOf({ route, inQuery = [] }: Operation): {
  method: string;
  path: string;
  placeOf(field: string): 'path' | 'query' | 'body';
} {
  const [method = '', path = ''] = route.split(' ');
  return {
    method,
    path,
    placeOf(field) {
      if (path.includes(`{${field}}`)) return 'path';
      return method === 'GET' || inQuery.includes(field) ? 'query' : 'body';
    },
  };
}
