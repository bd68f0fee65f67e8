import type { Client, Connection } from '@temporalio/client';
import { CountersignError } from '../protocol/errors.js';
import { ATTENTION, ATTRIBUTES } from '../protocol/messages.js';
import { hasAttribute, hasCode } from './inspect.js';
import type { Link } from './link.js';

const KEYWORD = 2;
const KEYWORD_LIST = 7;
const NAMES = [...Object.values(ATTRIBUTES), ATTENTION];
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

export function missingSearchAttributes(link: Link): Promise<string[]> {
  return link.use((temporal) => lacking(temporal, NAMES));
}

/** Returns the names of the attributes that were added. */
export async function addSearchAttributes(link: Link): Promise<string[]> {
  const missing = await missingSearchAttributes(link);
  if (missing.length === 0) return [];
  const searchAttributes = Object.fromEntries(
    missing.map((name) => [name, name === ATTENTION ? KEYWORD_LIST : KEYWORD]),
  );
  return link.use(async (temporal) => {
    try {
      await operatorOf(temporal).addSearchAttributes({ namespace: temporal.options.namespace, searchAttributes });
      return missing;
    } catch (error) {
      if (!hasCode(error, PERMISSION_DENIED)) throw error;
      const typed = missing.map((name) => `${name} as ${name === ATTENTION ? 'KeywordList' : 'Keyword'}`);
      throw new CountersignError(
        'refused',
        `These credentials may not add search attributes. Have Temporal's administrator add ${typed.join(', ')}.`,
      );
    }
  });
}
