import { z } from 'zod';
import { CountersignError } from '../../protocol/errors.js';
import type { Json, JsonObject } from '../../protocol/json.js';
import { without } from '../../protocol/schema.js';
import { jsonSchemaValidator } from './json-schema.js';
import {
  describeIssues,
  type Gap,
  type Issue,
  type Path,
  pathText,
  type Validator,
  type Verdict,
} from './validator.js';

interface Visited {
  zodSchema: z.core.$ZodTypes;
  jsonSchema: JsonObject;
  path: Path;
}

const NEVER_JSON = new Set(['date', 'bigint', 'map', 'set', 'symbol', 'function', 'nan', 'file']);

export function zodValidator(source: z.ZodType): Validator {
  const input = convert(source, 'input');
  const output = convert(source, 'output');
  // A coercing type can read JSON, but something must then turn its value back into JSON.
  const reading = input.visited.filter(({ zodSchema }) => !('coerce' in zodSchema._zod.def));
  [...reading, ...output.visited].forEach(refuseNonJson);
  const awaited = input.visited.filter(checkDefault);
  return {
    schema: input.schema,
    computesDefaults: true,
    async validate(value: Json | undefined, gaps: Gap[]): Promise<Verdict> {
      for (const node of awaited) refuseDefault(node, await checkDefaultAsync(node));
      // zod supplies the other defaults itself, and may compute them afresh.
      for (const gap of gaps) if (gap.holdsIdentity) gap.object[gap.key] = gap.value;
      const result = await source.safeParseAsync(value);
      return result.success ? { output: result.data } : { issues: issuesOf(result.error.issues) };
    },
  };
}

/** Uses the schema's own converter, since ours loses keywords on a schema from another copy of zod. */
function convert(source: z.ZodType, side: 'input' | 'output'): { schema: JsonObject; visited: Visited[] } {
  const converter = source['~standard'].jsonSchema;
  if (!converter) throw new CountersignError('invalid_config', "Build the schema with zod 4.2 or later, from 'zod'.");
  const visited: Visited[] = [];
  const libraryOptions = { unrepresentable: 'any', override: (node: Visited): number => visited.push(node) };
  const schema = converter[side]({ target: 'draft-2020-12', libraryOptions }) as JsonObject;
  return { schema: without(schema, (keyword) => keyword === '$schema'), visited };
}

function placeOf({ path }: Visited): string {
  const fields = path.filter((_, index) => path[index - 1] === 'properties');
  return fields.length > 0 ? `The field "${pathText(fields)}"` : 'The schema';
}

function refuseNonJson(node: Visited): void {
  const { type } = node.zodSchema._zod.def;
  if (!NEVER_JSON.has(type)) return;
  const advice = type === 'date' ? 'z.iso.date() or z.iso.datetime()' : 'a string, a number, an array or an object';
  throw new CountersignError('invalid_config', `${placeOf(node)} is a ${type}, which is not JSON. Use ${advice}.`);
}

function defaultOf({ zodSchema }: Visited): { inner: z.ZodType; value: Json | undefined } {
  const { innerType, defaultValue } = zodSchema._zod.def as z.core.$ZodDefaultDef;
  return { inner: innerType as z.ZodType, value: defaultValue as Json | undefined };
}

/** zod hands a default on unchecked. Returns true when an async refinement puts the check off until a call. */
function checkDefault(node: Visited): boolean {
  if (node.zodSchema._zod.def.type !== 'default') return false;
  const { inner, value } = defaultOf(node);
  if (value === undefined) return false;
  // The input side shows no default when the default stands for the result of a transform.
  if (node.jsonSchema.default === undefined) {
    const verdict = jsonSchemaValidator(convert(inner, 'output').schema).validate(value, []);
    refuseDefault(node, 'issues' in verdict ? verdict.issues : undefined);
    return false;
  }
  try {
    refuseDefault(node, inner.safeParse(value).error?.issues);
    return false;
  } catch (error) {
    if (error instanceof Error && error.constructor.name === z.core.$ZodAsyncError.name) return true;
    throw error;
  }
}

async function checkDefaultAsync(node: Visited): Promise<Issue[] | undefined> {
  const { inner, value } = defaultOf(node);
  return (await inner.safeParseAsync(value)).error?.issues;
}

function refuseDefault(node: Visited, issues: Issue[] | undefined): void {
  if (!issues) return;
  const problem = `has a default that breaks its own schema (${describeIssues(issues)})`;
  throw new CountersignError('invalid_config', `${placeOf(node)} ${problem}. Correct the default.`);
}

/** Of a union, zod says only "Invalid input", so the branches that came closest speak for it. */
function issuesOf(issues: z.core.$ZodIssue[], parent: Path = []): Issue[] {
  return issues.flatMap((issue) => {
    const path = [...parent, ...issue.path];
    if (issue.code !== 'invalid_union' || issue.errors.length === 0) {
      return [{ path, message: issue.message.replace(/^Invalid input: /, '') }];
    }
    const entered = issue.errors.filter((branch) => branch.some((inner) => inner.path.length > 0));
    if (entered.length > 0) return issuesOf(entered.toSorted((a, b) => a.length - b.length)[0] ?? [], path);
    const wishes = issuesOf(issue.errors.flat()).map(({ message }) => message);
    return [{ path, message: [...new Set(wishes)].join(', or ') }];
  });
}
