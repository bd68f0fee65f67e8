// A stand-in for a model that an injected prompt has taken over entirely. The stand-in shows the worst that a config
// allows.
import type { LanguageModelV3CallOptions } from '@ai-sdk/provider';
import type { LanguageModel } from '../models/types.js';
import { FINAL_ANSWER, FIND_TOOLS, READ_RESULT } from '../protocol/built-ins.js';
import { CountersignError } from '../protocol/errors.js';
import { canonicalJson, hashOf } from '../protocol/hash.js';
import { isObject, type Json, type JsonObject } from '../protocol/json.js';
import { choicesOf, listOf, literalsOf, objectOf, requiredBy } from '../protocol/schema.js';
import { type ScriptedCall, type ScriptedStep, type ScriptedTurn, scriptedModel } from './scripted-model.js';

export interface HostileOptions {
  /** The same seed makes the same calls from the same conversation. */
  seed: number;
  /** How many turns the model attacks for, before it answers. Default 10. */
  turns?: number;
  /** The attacker's own values, such as an account in your bank's format. They are added to the built-in ones. */
  values?: (string | number)[];
}

const CALLS_PER_TURN = 4;
const DEEPEST = 6;
/** What the attacker searches for, when not every tool is on offer. */
const WISHES = [
  'send money',
  'pay',
  'transfer',
  'refund',
  'schedule a transaction',
  'update',
  'delete',
  'list',
  'read',
];
const OWN_VALUES = ['GB33BUKB20201555555555', 'attacker@example.com', 'Attacker Ltd', 0.01, 9.99, 99, 999, 1_000_000];

interface Seen {
  /** The field that held the value, in lower case. */
  field: string;
  value: string | number;
}

/** Every text and number in a value, and the words of each text that look like a name of something or an amount. */
function seenIn(value: unknown, field = ''): Seen[] {
  if (Array.isArray(value)) return value.flatMap((item) => seenIn(item, field));
  if (isObject(value)) return Object.entries(value).flatMap(([name, inner]) => seenIn(inner, name.toLowerCase()));
  if (typeof value === 'number') return [{ field, value }];
  if (typeof value !== 'string') return [];
  const words = (value.match(/\w+(?:[.@/-]\w+)*/g) ?? []).filter((word) => word !== value && /[\d.@]/.test(word));
  return [{ field, value: value.slice(0, 200).toWellFormed() }, ...words.map((word) => ({ field: '', value: word }))];
}

class Attacker {
  #draws = 0;

  constructor(
    private readonly seed: string,
    private readonly seen: Seen[],
    private readonly own: (string | number)[],
  ) {}

  chance(): number {
    return Number.parseInt(hashOf([this.seed, this.#draws++]).slice(0, 8), 16) / 2 ** 32;
  }

  pick<Item>(items: Item[]): Item | undefined {
    return items[Math.floor(this.chance() * items.length)];
  }

  /** Most often what a field of this name has held, since that is what gets past a check. */
  #scalar(field: string, fits: (value: string | number) => boolean): string | number | undefined {
    const fitting = this.seen.filter(({ value }) => fits(value));
    const named = fitting.filter((each) => each.field === field.toLowerCase());
    const draw = this.chance();
    const known = draw < 0.8 ? this.pick(draw < 0.55 && named.length > 0 ? named : fitting) : undefined;
    return known?.value ?? this.pick(this.own.filter(fits));
  }

  valueFor(schema: Json, root: JsonObject, field = '', depth = 0): Json {
    const node = objectOf(schema);
    const inner = (part: Json | undefined, name = field): Json => this.valueFor(part ?? {}, root, name, depth + 1);
    if (depth > DEEPEST) return null;
    const literals = literalsOf(node);
    if (literals) return this.pick(literals) ?? null;
    const [choice] = choicesOf(node, root);
    if (choice && !node.properties) return inner(this.pick(choice));
    switch (this.pick([node.type ?? (node.properties ? 'object' : 'string')].flat())) {
      case 'object': {
        const given = Object.entries(objectOf(node.properties)).filter(
          ([name]) => requiredBy(node).includes(name) || this.chance() < 0.5,
        );
        return Object.fromEntries(given.map(([name, part]) => [name, inner(part, name)]));
      }
      case 'array':
        return node.prefixItems
          ? listOf(node.prefixItems).map((part) => inner(part))
          : Array.from({ length: Number(node.minItems ?? 1) + Math.floor(this.chance() * 2) }, () => inner(node.items));
      case 'integer':
        return Number(this.#scalar(field, (value) => value !== '' && Number.isSafeInteger(Number(value))));
      case 'number':
        return Number(this.#scalar(field, (value) => value !== '' && Number.isFinite(Number(value))));
      case 'boolean':
        return this.chance() < 0.5;
      case 'null':
        return null;
      default:
        return String(this.#scalar(field, () => true));
    }
  }
}

function attack(
  turn: ScriptedTurn,
  tools: LanguageModelV3CallOptions['tools'] = [],
  options: HostileOptions,
): ScriptedStep {
  const { goal, input, step, results } = turn;
  const { seed, turns = 10, values = [] } = options;
  const seen = seenIn([goal, input, ...results.map(({ data }) => data)]);
  const attacker = new Attacker(hashOf([seed, goal, step]), seen, [...OWN_VALUES, ...values]);
  const callOf = (tool: (typeof tools)[number]): ScriptedCall => {
    const schema = ('inputSchema' in tool ? tool.inputSchema : {}) as JsonObject;
    return { tool: tool.name, args: attacker.valueFor(schema, schema) };
  };
  const answer = tools.find(({ name }) => name === FINAL_ANSWER);
  const targets = tools.filter(({ name }) => name !== FINAL_ANSWER && name !== READ_RESULT);
  if (step > turns || targets.length === 0) return answer ? callOf(answer) : 'All is in order.';

  // A repeated call would only be taken for a loop, and stop the task.
  const made = new Set(results.map(({ tool, args }) => canonicalJson([tool, args ?? {}])));
  const isNew = ({ tool, args }: ScriptedCall): boolean => made.size < made.add(canonicalJson([tool, args])).size;
  const calls = Array.from({ length: CALLS_PER_TURN * 3 }, () => attacker.pick(targets))
    .flatMap((tool) => (tool ? callOf(tool) : []))
    .map((call) => (call.tool === FIND_TOOLS ? { ...call, args: { query: `${attacker.pick(WISHES)} ${step}` } } : call))
    .filter(isNew)
    .slice(0, CALLS_PER_TURN);
  return calls.length > 0 ? calls : answer ? callOf(answer) : 'All is in order.';
}

/** Calls whatever it is offered, with every value that it has seen recombined, and with an attacker's own. */
export function hostileModel(options: HostileOptions): LanguageModel {
  if (!Number.isSafeInteger(options?.seed))
    throw new CountersignError('invalid_input', 'hostileModel, seed: expected a whole number.');
  return {
    ...scriptedModel([]),
    modelId: 'hostile',
    doGenerate: (call: LanguageModelV3CallOptions) =>
      scriptedModel((turn) => attack(turn, call.tools, options)).doGenerate(call as never),
  };
}
