import type { Client, Connection } from '@temporalio/client';
import { hasAttribute, hasCode } from '../activities/inspect.js';
import { CountersignError } from '../protocol/errors.js';
import { ATTENTION, ATTRIBUTES } from '../protocol/messages.js';
import type { Link } from './link.js';

const REQUIRED: string[] = Object.values(ATTRIBUTES);
const KEYWORD = 2;
const KEYWORD_LIST = 7;
const PERMISSION_DENIED = 7;

const operatorOf = (temporal: Client): Connection['operatorService'] =>
  (temporal.connection as Connection).operatorService;

async function lacking(temporal: Client, names: string[]): Promise<string[]> {
  try {
    const { customAttributes } = await operatorOf(temporal).listSearchAttributes({
      namespace: temporal.options.namespace,
    });
    return names.filter((name) => !(name in customAttributes));
  } catch (error) {
    if (!hasCode(error, PERMISSION_DENIED)) throw error;
    const present = await Promise.all(names.map((name) => hasAttribute(temporal, name)));
    return names.filter((_, index) => !present[index]);
  }
}

/** By default, of those without which no task starts. */
export function missingSearchAttributes(link: Link, names = REQUIRED): Promise<string[]> {
  return link.use((temporal) => lacking(temporal, names));
}

/** Returns the names of those that it added. It is no failure if only the optional one cannot be. */
export async function addSearchAttributes(link: Link): Promise<string[]> {
  const missing = await missingSearchAttributes(link, [...REQUIRED, ATTENTION]);
  const required = missing.filter((name) => name !== ATTENTION);
  const add = (names: string[], type: number): Promise<string[]> =>
    link.use(async (temporal) => {
      const searchAttributes = Object.fromEntries(names.map((name) => [name, type]));
      try {
        await operatorOf(temporal).addSearchAttributes({ namespace: temporal.options.namespace, searchAttributes });
        return names;
      } catch (error) {
        if (!hasCode(error, PERMISSION_DENIED)) throw error;
        throw new CountersignError(
          'refused',
          `These credentials may not add search attributes. Have Temporal's administrator add ${names.join(', ')} as Keyword.`,
        );
      }
    });
  return [
    ...(required.length > 0 ? await add(required, KEYWORD) : []),
    ...(missing.includes(ATTENTION) ? await add([ATTENTION], KEYWORD_LIST).catch(() => []) : []),
  ];
}
