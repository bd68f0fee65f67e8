import type { z } from 'zod';
import type { Duration } from '../protocol/duration.js';
import type { Identity } from '../protocol/identity.js';
import type { Bounds } from '../protocol/mandate.js';
import type { Amount } from '../protocol/money.js';
import type { InputSchema } from './input/validator.js';
import type { MutationOutcome, Ok, Outcome } from './outcome.js';

export type Awaitable<Value> = Value | PromiseLike<Value>;

export type EffectKind = 'read' | 'write' | 'destructive';

export type ArgsOf<Schema> = Schema extends z.ZodType ? z.output<Schema> : Record<string, unknown>;

/** Where an identity-like field gets its value. `'argument'` leaves it to the model. */
export type IdentitySource = keyof Identity | 'argument';

export interface ToolContext<Preview = undefined> {
  identity: Identity;
  /** The task's input. The input comes from the caller, and the model cannot change it. */
  input: unknown;
  taskId: string;
  /** The firing time, when a schedule started the task. */
  scheduledAt: Date | undefined;
  /** 64 hex digits, the same on every attempt at this call. */
  idempotencyKey: string;
  /** A handler always gets a reference: see `HandlerContext`. A context that a test makes by hand may leave it out. */
  reference?: string;
  /** Aborts at the tool's timeout. */
  signal: AbortSignal;
  preview: Preview;
}

export interface HandlerContext<Preview = undefined> extends ToolContext<Preview> {
  /** The idempotency key's first 32 characters, for the bank's statement. `reconcile` finds a payment by it. */
  reference: string;
}

export interface Policy {
  role: string;
  /** How many holders of the role must sign. Default 1. */
  quorum?: number;
  /** Default `'3d'`. In a list of policies, the shortest holds. */
  expiresIn?: Duration;
}

export type Approval = Policy | Policy[] | 'none';

/** `Args` is unknown only in a `ToolDefinition`, whose handlers a test may call with a context of its own. */
export type Hook<Args, Preview, Result> = (
  args: Args,
  ctx: unknown extends Args ? ToolContext<Preview> : HandlerContext<Preview>,
) => Result;

export interface ToolRecovery<Args, Preview> {
  /** How long the provider honours an idempotency key, or `'forever'`. */
  resendWithin?: Duration;
  /** Asks the provider whether the effect happened: `outcome.ok(data)` or `outcome.notApplied()`. */
  lookup?: Hook<Args, Preview, Awaitable<Outcome>>;
  /** How long after its timeout a lost request can still land. Default `'2m'`. */
  settle?: Duration;
}

/** `result` is the data that the provider gave when it took the call, or that a lookup or a person gave, or null. */
// biome-ignore lint/suspicious/noExplicitAny: `run` is usually written below these functions, so its type is not known.
export type AppliedContext<Preview = undefined> = HandlerContext<Preview> & { result: any };

export interface ToolSettlement<Args, Preview> {
  /** Asks the provider: `outcome.ok(data)`, `outcome.pending({ retryAfter })` or `outcome.returned(reason)`. */
  check(args: Args, ctx: AppliedContext<Preview>): Awaitable<Outcome>;
  /** `effect.overdue` is raised if the effect is still pending after this time. Default `'3d'`. */
  expectWithin?: Duration;
  /** How long after settling a payment can still come back. By default a settled payment is not watched. */
  watchFor?: Duration;
  /** Has the model wait, and read how the payment settled and not only that it was accepted. */
  wait?: boolean;
}

export interface ToolUndo<Args, Preview> {
  /** A mutating tool, which need be neither `direct` nor among any agent's tools. */
  tool: string;
  /** The arguments of that tool's call, from this one's and its result. */
  args(args: Args, ctx: AppliedContext<Preview>): Awaitable<Record<string, unknown>>;
}

export interface ToolBasics<Schema> {
  name: string;
  description: string;
  input: Schema;
  /** Requests that this tool serves, in a user's words. They are indexed for retrieval. */
  examples?: string[];
  /** The caller's token needs all of these scopes. */
  scopes?: string[];
  identity?: Record<string, IdentitySource>;
  /** For each call of a handler. Default `'30s'`. */
  timeout?: Duration;
  /** How long a call is polled or resent before it is given up. Default `'24h'`. */
  pollFor?: Duration;
  /** Runs the handlers only on workers that serve this queue. */
  queue?: string;
  /** The tool may be called with no model, by `client.call`. */
  direct?: boolean;
  /** How many calls of one run are sent at once. Up to twice as many are previewed. Default 16. */
  concurrency?: number;
}

export interface ReadingTool<Args> {
  effect: 'read';
  run: Hook<Args, undefined, unknown>;
}

export type PreviewOf<Returned> = Returned extends Ok<infer Data> ? Data : Returned extends Outcome ? never : Returned;

export interface MutatingTool<Args, Returned, Preview = PreviewOf<Awaited<Returned>>> {
  effect: 'write' | 'destructive';
  /** The facts that approvers sign, from the system of record. `outcome.failed` refuses the call. */
  preview?: Hook<Args, undefined, Returned>;
  /** What may happen only once in a tenant, such as the payment of one invoice. A list is claimed as one. */
  businessKey?: Hook<Args, NoInfer<Preview>, string | string[]>;
  /** In place of `businessKey`: asking again is meant to act again. */
  repeatable?: true;
  amount?: Hook<Args, NoInfer<Preview>, Amount>;
  /** Who gets the money, for signers and for limits. An account that is new for this payee takes a signature. */
  payee?: Hook<Args, NoInfer<Preview>, string | { id?: string; name: string; account: string }>;
  approval?: Approval | Hook<Args, NoInfer<Preview>, Awaitable<Approval>>;
  /**
   * Who may grant a mandate, inside whose bounds a call needs no `approval`. The tool then needs an `amount`, and a
   * `payee` with an account.
   */
  mandate?: Policy | Policy[] | ((bounds: Bounds) => Policy | Policy[]);
  /** What a signer must weigh first. A batch never signs a request that has any. */
  warnings?: Hook<Args, NoInfer<Preview>, Awaitable<string[]>>;
  /** The arguments that an approver may change with `edit`. */
  editable?: string[];
  /**
   * Holds the call until the date that it returns. The function is asked before each claim, so it serves due dates and
   * cut-offs.
   */
  notBefore?: Hook<Args, NoInfer<Preview>, Awaitable<Date | undefined>>;
  /** After so many first sends in a row end unknown, a tenant's calls are held. Default 10. */
  breaker?: number | false;
  recovery?: ToolRecovery<Args, NoInfer<Preview>>;
  settlement?: ToolSettlement<Args, NoInfer<Preview>>;
  /** The call that reverses this one, for `countersign undo` and an agent's `onFailure`. */
  undo?: ToolUndo<Args, NoInfer<Preview>>;
  run: Hook<Args, NoInfer<Preview>, Awaitable<MutationOutcome>>;
}

export type MutationOption = Exclude<keyof MutatingTool<unknown, unknown>, 'effect' | 'run'>;

/** A tool as a config holds it, with its own argument and preview types erased. */
export type ToolDefinition = ToolBasics<InputSchema> &
  Omit<MutatingTool<unknown, unknown>, 'effect' | 'run'> & { effect: EffectKind; run: Hook<unknown, unknown, unknown> };

/** Declares a tool. Write `preview` above the functions that read it, so that its type is inferred. */
export function defineTool<Schema extends InputSchema, Returned = undefined>(
  tool: ToolBasics<Schema> & (ReadingTool<ArgsOf<Schema>> | MutatingTool<ArgsOf<Schema>, Returned>),
): ToolDefinition {
  return tool as unknown as ToolDefinition;
}
