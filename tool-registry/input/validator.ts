import type { z } from 'zod';
import type { Json, JsonObject } from '../../protocol/json.js';
import { excerpt } from '../../protocol/text.js';

export type JsonSchema = { [keyword: string]: unknown };

export type InputSchema = z.ZodType | JsonSchema;

export type Path = readonly PropertyKey[];

export interface Issue {
  path: Path;
  message: string;
}

const ISSUES_NAMED = 10;

/** Such as `lines[0].amount`. */
export function pathText(path: Path): string {
  const steps = path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`));
  return excerpt(steps.join('').replace(/^\./, ''), 200);
}

/** One line for the model or the caller to act on. */
export function describeIssues(issues: Issue[]): string {
  const lines = new Set(issues.map(({ path, message }) => `${pathText(path) || 'the value'}: ${excerpt(message)}`));
  const rest = lines.size > ISSUES_NAMED ? [`and ${lines.size - ISSUES_NAMED} more`] : [];
  return [...[...lines].slice(0, ISSUES_NAMED), ...rest].join('; ');
}

/** An absent property and the default that the schema gives it. */
export interface Gap {
  object: JsonObject;
  key: string;
  value: Json;
  /** The default held an identity field, which `value` has filled. */
  holdsIdentity: boolean;
}

export type Verdict = { output: unknown } | { issues: Issue[] };

/** What zod and JSON Schema have in common here. */
export interface Validator {
  /** The input side, identity fields included. */
  schema: JsonObject;
  /** A default may be computed, such as today's date, and so differ from one worker to the next. */
  computesDefaults: boolean;
  /** May change `value`, by closing its gaps. */
  validate(value: Json | undefined, gaps: Gap[]): Verdict | Promise<Verdict>;
}
