// Form fields for an answer or an edit, made from a JSON Schema, so that a person types JSON only where nothing else fits.
import type { JSX } from 'preact';
import { isObject, type Json, type JsonObject } from '../protocol/json.js';
import { visible } from '../protocol/text.js';
import { toolName } from './words.js';

export interface Field {
  name: string;
  schema: JsonObject;
  required: boolean;
  initial?: Json;
}

/** More digits than this do not survive as a JSON number. */
const EXACT_DIGITS = 15;

function choicesOf({ enum: choices, type }: JsonObject): Json[] | undefined {
  if (Array.isArray(choices)) return choices;
  return type === 'boolean' ? [true, false] : undefined;
}

const choiceName = (choice: Json): string =>
  typeof choice === 'boolean' ? (choice ? 'Yes' : 'No') : visible(String(choice));

/** One field for each property, if the schema is of an object. */
export function propertiesOf({ properties, required }: JsonObject): Field[] | undefined {
  if (!isObject(properties)) return undefined;
  return Object.entries(properties).map(([name, schema]) => ({
    name,
    schema: isObject(schema) ? schema : {},
    required: Array.isArray(required) && required.includes(name),
  }));
}

export function Input({ name, schema, required, initial }: Field): JSX.Element {
  const choices = choicesOf(schema);
  const isPlain = ['string', 'number', 'integer'].includes(String(schema.type));
  const text = typeof initial === 'string' && isPlain ? initial : JSON.stringify(initial);
  const shared = { id: `field-${name}`, name: `field-${name}`, required };
  return (
    <label for={shared.id}>
      {toolName(name)}
      {typeof schema.description === 'string' && <small>{visible(schema.description)}</small>}
      {!choices && !isPlain && <small>As JSON, with text in double quotes.</small>}
      {choices ? (
        <select {...shared}>
          <option value="">Choose</option>
          {choices.map((choice) => (
            <option key={JSON.stringify(choice)} value={JSON.stringify(choice)} selected={choice === initial}>
              {choiceName(choice)}
            </option>
          ))}
        </select>
      ) : (
        <input {...shared} defaultValue={text} autocomplete="off" />
      )}
    </label>
  );
}

/** Undefined if it was left empty. Throws, by the field's name, for what cannot be sent as it was typed. */
export function valueIn(form: FormData, { name, schema }: Field): Json | undefined {
  const typed = String(form.get(`field-${name}`) ?? '');
  if (typed === '') return undefined;
  if (schema.type === 'string' && !choicesOf(schema)) return typed;
  const numbers = typed.replace(/"(?:[^"\\]|\\.)*"/g, '').match(/[\d.]+/g) ?? [];
  if (numbers.some((digits) => digits.replace('.', '').length > EXACT_DIGITS))
    throw new Error(`${toolName(name)} has a number of over ${EXACT_DIGITS} digits, which would be rounded.`);
  try {
    return JSON.parse(typed);
  } catch {
    const isNumber = schema.type === 'number' || schema.type === 'integer';
    throw new Error(`${toolName(name)} must be ${isNumber ? 'a number such as 1250.5, with no commas' : 'JSON'}.`);
  }
}

export const valuesIn = (form: FormData, fields: Field[]): JsonObject =>
  Object.fromEntries(
    fields.flatMap((field) => {
      const value = valueIn(form, field);
      return value === undefined ? [] : [[field.name, value]];
    }),
  );
