import type { Json, JsonObject } from '../../protocol/json.js';
import type { Gap } from './prepare.js';
import type { Issue } from './problem.js';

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
