import type { Client, Connection } from '@temporalio/client';
import { ATTRIBUTES } from '../protocol/messages.js';
import type { Link } from './link.js';

const KEYWORD = 2;

const operatorOf = (temporal: Client): Connection['operatorService'] =>
  (temporal.connection as Connection).operatorService;

export function missingSearchAttributes(link: Link): Promise<string[]> {
  return link.use(async (temporal) => {
    const { customAttributes } = await operatorOf(temporal).listSearchAttributes({
      namespace: temporal.options.namespace,
    });
    return Object.values(ATTRIBUTES).filter((name) => !(name in customAttributes));
  });
}

/** Returns the names of those that it added. */
export async function addSearchAttributes(link: Link): Promise<string[]> {
  const missing = await missingSearchAttributes(link);
  if (missing.length === 0) return missing;
  const searchAttributes = Object.fromEntries(missing.map((name) => [name, KEYWORD]));
  await link.use((temporal) =>
    operatorOf(temporal).addSearchAttributes({ namespace: temporal.options.namespace, searchAttributes }),
  );
  return missing;
}
