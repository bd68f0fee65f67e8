import type { Json, JsonObject } from '../protocol/json.js';
import type { DialectName, LanguageModel } from './types.js';
import type { Variant } from './variants.js';

/** What providers count in strict schemas. */
export type Size = Record<'tools' | 'properties' | 'optional' | 'unions' | 'levels' | 'enumValues' | 'chars', number>;

export interface Dialect {
  /** The part of a variant's constraints that the provider enforces. */
  enforced(variant: Variant): JsonObject;
  /** Every property must be required. */
  requiresAll?: true;
  /** Every value needs a type, and every object a fixed list of properties. */
  closed?: true;
  refusesRecursion?: true;
  maxPerTool?: Partial<Size>;
  maxPerRequest?: Partial<Size>;
}

const NUMBER_BOUNDS = ['minimum', 'maximum', 'exclusiveMinimum', 'exclusiveMaximum'];
const ITEM_BOUNDS = ['minItems', 'maxItems'];
const LENGTH_BOUNDS = ['minLength', 'maxLength'];
const GRAMMAR_FORMATS = ['date', 'time', 'date-time', 'uuid'];
const FORMATS = [...GRAMMAR_FORMATS, 'duration', 'email', 'hostname', 'ipv4', 'ipv6'];

/** A grammar spells out each repetition, and llama.cpp refuses one that grows too large. */
const MAX_REPEATS = 200;

function pick(variant: Variant, keywords: string[], accepts: (value: Json) => boolean = () => true): JsonObject {
  return Object.fromEntries(Object.entries(variant).filter(([key, value]) => keywords.includes(key) && accepts(value)));
}

const formatIn = (variant: Variant, formats: string[]): JsonObject =>
  pick(variant, ['format'], (format) => formats.includes(String(format)));

const smallBounds = (variant: Variant, keywords: string[]): JsonObject =>
  pick(variant, keywords, (bound) => Number(bound) <= MAX_REPEATS);

/**
 * Keeps an anchored pattern of literals, classes, groups and short repeats, which every engine reads alike.
 * Engines match it against JSON text, where a wildcard or a negated class would let a bare quote through.
 */
function simplePattern({ pattern }: Variant): JsonObject {
  if (typeof pattern !== 'string' || pattern.length > 100) return {};
  const token =
    /\[(?:\\d|[a-z]-[a-z]|[A-Z]-[A-Z]|\d-\d|[\w .,:/@+])+-?\]|\\[d.+]|\{\d\d?(?:,\d{0,2})?\}|[\w ,:/@()|?*+-]/g;
  const body = pattern.replaceAll('(?:', '(');
  if (body.replace(token, '') !== '^$' || !/^\^.+\$$/.test(body) || /[(?*+}]\?/.test(body)) return {};
  // In `^a|b$` each anchor binds one side only, but a grammar would apply both to both.
  if (body.replace(/\([^()]*\)/g, '').includes('|')) return {};
  const digits = (part: string): string => (part === '\\d' ? '[0-9]' : part.replaceAll('\\d', '0-9'));
  return { pattern: body.replace(token, digits) };
}

/** Grammar engines apply only one of format, pattern and length to a string. */
function oneStringRule(variant: Variant, formats: string[]): JsonObject {
  const rules = [formatIn(variant, formats), simplePattern(variant), smallBounds(variant, LENGTH_BOUNDS)];
  return rules.find((rule) => Object.keys(rule).length > 0) ?? {};
}

const DIALECTS: Record<DialectName, Dialect | undefined> = {
  openai: {
    enforced: (variant) => ({
      ...pick(variant, [...NUMBER_BOUNDS, ...ITEM_BOUNDS, 'multipleOf']),
      ...formatIn(variant, FORMATS),
      ...simplePattern(variant),
    }),
    requiresAll: true,
    closed: true,
    maxPerTool: { properties: 5000, levels: 10, enumValues: 1000, chars: 120_000 },
  },
  anthropic: {
    enforced: (variant) => ({
      ...pick(variant, ['minItems'], (count) => Number(count) <= 1),
      ...formatIn(variant, [...FORMATS, 'uri']),
      ...simplePattern(variant),
    }),
    closed: true,
    refusesRecursion: true,
    maxPerRequest: { tools: 20, optional: 24, unions: 16 },
  },
  vllm: {
    enforced: (variant) => ({
      ...pick(variant, NUMBER_BOUNDS),
      ...smallBounds(variant, ITEM_BOUNDS),
      ...oneStringRule(variant, [...FORMATS, 'uri']),
    }),
  },
  'llama.cpp': {
    enforced: (variant) => ({
      ...(variant.type === 'integer' ? pick(variant, NUMBER_BOUNDS, Number.isInteger) : {}),
      ...smallBounds(variant, ITEM_BOUNDS),
      ...oneStringRule(variant, GRAMMAR_FORMATS),
    }),
  },
  plain: undefined,
};

export const DIALECT_NAMES = Object.keys(DIALECTS);

export function dialectNameOf(model: LanguageModel): DialectName {
  if (model.dialect) return model.dialect;
  if (/^(openai|azure)\.(chat|responses)$/.test(model.provider)) return 'openai';
  return /(^|\.)anthropic\.messages$/.test(model.provider) ? 'anthropic' : 'plain';
}

/** Undefined for a provider whose strict form is unknown. */
export function dialectOf(model: LanguageModel): Dialect | undefined {
  return DIALECTS[dialectNameOf(model)];
}
