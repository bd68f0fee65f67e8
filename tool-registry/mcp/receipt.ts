// Many servers report a refusal as an ordinary result, so a payment counts only on a result that no refusal can be.
import { isObject, type JsonObject } from '../../protocol/json.js';
import { type CompiledValue, compileValue } from '../input/compile.js';
import type { ListedTool } from './list.js';

/** Fields in which a server says how a call went. Python's SDK also wraps any plain text in `result`. */
const VERDICT = /result|status|state(?!ment)|outcome|^ok$|success|error|message/i;

const isFixed = (field: JsonObject): boolean =>
  'const' in field || (Array.isArray(field.enum) && field.enum.length === 1);

/** A yes or no, or a choice among words, may be a verdict under any name and in any language. */
function mayBeVerdict(name: string, field: unknown): boolean {
  if (!isObject(field)) return VERDICT.test(name);
  const forms = [field, field.anyOf, field.oneOf].flat().filter(isObject);
  const isChoice = forms.some(
    (form) => '$ref' in form || 'enum' in form || 'const' in form || [form.type].flat().includes('boolean'),
  );
  return !isFixed(field) && (VERDICT.test(name) || (isChoice && !/currency/i.test(name)));
}

/** A field at any depth that could say "declined" as well as "paid". */
function openVerdictIn(schema: unknown): string | undefined {
  if (typeof schema !== 'object' || schema === null) return undefined;
  const fields = isObject(schema) && isObject(schema.properties) ? Object.entries(schema.properties) : [];
  const own = fields.find(([name, field]) => mayBeVerdict(name, field))?.[0];
  return own ?? Object.values(schema).map(openVerdictIn).find(Boolean);
}

/** Says why a refusal could pass for a payment. */
export class NoReceipt extends Error {}

/** The output schema of a tool, as the proof of a payment. */
export function receiptOf({ outputSchema }: ListedTool): CompiledValue {
  if (!outputSchema) throw new NoReceipt('it has no output schema');
  if (!Array.isArray(outputSchema.required) || outputSchema.required.length === 0)
    throw new NoReceipt('its output schema requires no field');
  const verdict = openVerdictIn(outputSchema);
  if (verdict) throw new NoReceipt(`"${verdict}" in its output schema can take several values`);
  try {
    return compileValue(outputSchema);
  } catch {
    throw new NoReceipt('its output schema is not valid');
  }
}
