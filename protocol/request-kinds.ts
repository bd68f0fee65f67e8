// Everything that is data about a kind of request. The engine, the store, the CLI and the inbox all read it from here.
import { REQUEST_KINDS, type RequestKind, type Verdict } from './request.js';
import type { CallResult } from './task.js';

export interface Kind {
  /** The verdicts that a request of this kind can take. Its own `policy` may leave some out. */
  verdicts: Verdict[];
  /** What the activity reports to its workflow while the request is open. */
  status: 'awaiting_approval' | 'unknown' | 'auth_error' | 'looping' | 'budget_exhausted';
  /** What the call gets when the request closes and no verdict has settled the call. Null if the call goes on. */
  fallback: CallResult | null;
  /** The request is about an effect, so it stays open when its task ends. */
  outlivesTask: boolean;
  /** The model reads the reason that an operator gives with `retry`. */
  guidesModel: boolean;
  /** No list may approve the request, because its amount does not say what it lets happen. */
  signedAlone: boolean;
  /** `status` shows the request's detail as the task's last error. */
  detailIsError: boolean;
  /** What the inbox calls the request. */
  name: string;
  /** The heading under which the inbox lists the request. */
  section: string;
  /** What the inbox tells a signer, where a verdict means something special for this kind. */
  consequences?: Partial<Record<Verdict, string>>;
  /** The heading in the Temporal UI, which the call's label follows. */
  heading: string;
  /** The headline of a chat message: for one request, and for several after their number. */
  headline: [one: string, several: string];
}

export const EXPIRED: CallResult = {
  status: 'expired',
  message: 'The time for its approval ran out. Nothing was done.',
};

export const OTHER_DECISIONS = 'Other decisions';
const AWAITS_SIGNATURE = 'Waiting for a signature on';

export const KINDS: Record<RequestKind, Kind> = {
  approval: {
    verdicts: ['approve', 'reject'],
    status: 'awaiting_approval',
    fallback: EXPIRED,
    outlivesTask: false,
    guidesModel: false,
    signedAlone: false,
    detailIsError: false,
    name: 'Payment',
    section: 'Payments and actions',
    heading: AWAITS_SIGNATURE,
    headline: ['A request waits for approval', 'requests wait for approval'],
  },
  unknown_outcome: {
    verdicts: ['applied', 'not_applied', 'retry', 'abort'],
    status: 'unknown',
    fallback: null,
    outlivesTask: true,
    guidesModel: false,
    signedAlone: false,
    detailIsError: true,
    name: 'Outcome unknown',
    section: 'Check with the bank',
    consequences: { retry: 'It will be tried again. If the first attempt went through, it could happen twice.' },
    heading: 'IN DOUBT: nobody knows what became of',
    headline: ['Someone must find out whether a call went through', 'calls may or may not have gone through'],
  },
  release: {
    verdicts: ['approve', 'reject'],
    status: 'awaiting_approval',
    fallback: null,
    outlivesTask: true,
    guidesModel: false,
    signedAlone: true,
    detailIsError: false,
    name: 'Allow a second payment',
    section: OTHER_DECISIONS,
    consequences: { approve: 'The same payment can then be made a second time.' },
    heading: AWAITS_SIGNATURE,
    headline: ['A release waits for approval', 'releases wait for approval'],
  },
  question: {
    verdicts: ['answer', 'reject'],
    status: 'awaiting_approval',
    fallback: { status: 'expired', message: 'Nobody answered the question in time.' },
    outlivesTask: false,
    guidesModel: false,
    signedAlone: false,
    detailIsError: false,
    name: 'Question',
    section: 'Questions',
    heading: 'Waiting for an answer to',
    headline: ['An agent has a question', 'questions wait for an answer'],
  },
  loop: {
    verdicts: ['retry', 'abort'],
    status: 'looping',
    fallback: { status: 'loop_detected', message: 'This call repeats earlier ones, and was not run again.' },
    outlivesTask: false,
    guidesModel: true,
    signedAlone: false,
    detailIsError: false,
    name: 'Stuck task',
    section: OTHER_DECISIONS,
    heading: AWAITS_SIGNATURE,
    headline: ['An agent is repeating itself', 'agents are repeating themselves'],
  },
  auth_error: {
    verdicts: ['retry', 'abort'],
    status: 'auth_error',
    fallback: null,
    outlivesTask: false,
    guidesModel: true,
    signedAlone: false,
    detailIsError: true,
    name: 'Access refused',
    section: OTHER_DECISIONS,
    heading: AWAITS_SIGNATURE,
    headline: ["A provider has refused a task's credentials", 'tasks wait because their credentials were refused'],
  },
  budget: {
    verdicts: ['retry', 'abort'],
    status: 'budget_exhausted',
    fallback: null,
    outlivesTask: false,
    guidesModel: true,
    signedAlone: false,
    detailIsError: false,
    name: 'Budget used up',
    section: OTHER_DECISIONS,
    heading: AWAITS_SIGNATURE,
    headline: ['A task has used up its budget', 'tasks have used up their budgets'],
  },
  mandate: {
    verdicts: ['approve', 'reject'],
    status: 'awaiting_approval',
    fallback: EXPIRED,
    outlivesTask: false,
    guidesModel: false,
    signedAlone: true,
    detailIsError: false,
    name: 'Mandate',
    section: 'Mandates',
    consequences: {
      approve: 'Payments inside these bounds will go out with nobody asked. You can end the mandate at any time.',
    },
    heading: AWAITS_SIGNATURE,
    headline: ['A mandate waits for approval', 'mandates wait for approval'],
  },
};

/** Undefined for a wait that is no request, and for a kind that only a newer server knows. */
export const kindNamed = (name: string): Kind | undefined =>
  Object.hasOwn(KINDS, name) ? KINDS[name as RequestKind] : undefined;

export const kindsWhere = (trait: 'outlivesTask' | 'guidesModel' | 'detailIsError'): RequestKind[] =>
  REQUEST_KINDS.filter((kind) => KINDS[kind][trait]);
