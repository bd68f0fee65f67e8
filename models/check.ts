import { dialectNameOf, dialectOf } from './dialects.js';
import { offer } from './offer.js';
import type { LanguageModel, ToolSpec } from './types.js';

/** What keeps a model's provider from enforcing a tool's schema. Such a tool still works, and is still validated. */
export function schemaProblems(model: LanguageModel, tool: ToolSpec): string[] {
  const why = offer([tool], dialectOf(model))[0]?.whyNotStrict;
  return why ? [`The schema goes to ${dialectNameOf(model)} without strict mode, because ${why}.`] : [];
}
