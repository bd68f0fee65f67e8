import { type Client, type Connection, isGrpcServiceError, ServiceError } from '@temporalio/client';
import { CountersignError } from '../protocol/errors.js';
import { ATTRIBUTES } from '../protocol/messages.js';
import type { Link } from './link.js';

const NAMES = Object.values(ATTRIBUTES);
const KEYWORD = 2;
const INVALID_ARGUMENT = 3;
const PERMISSION_DENIED = 7;

const operatorOf = (temporal: Client): Connection['operatorService'] =>
  (temporal.connection as Connection).operatorService;

function hasCode(error: unknown, code: number): boolean {
  const cause = error instanceof ServiceError ? error.cause : error;
  return isGrpcServiceError(cause) && cause.code === code;
}

/** A hosted Temporal keeps its operator service to itself, but refuses a query on an attribute that it lacks. */
async function unqueryable(temporal: Client): Promise<string[]> {
  const missing: string[] = [];
  for (const name of NAMES) {
    await temporal.workflow.count(`${name} = 'none'`).catch((error: unknown) => {
      if (!hasCode(error, INVALID_ARGUMENT)) throw error;
      missing.push(name);
    });
  }
  return missing;
}

export function missingSearchAttributes(link: Link): Promise<string[]> {
  return link.use((temporal) =>
    operatorOf(temporal)
      .listSearchAttributes({ namespace: temporal.options.namespace })
      .then(
        ({ customAttributes }) => NAMES.filter((name) => !(name in customAttributes)),
        (error: unknown) => (hasCode(error, PERMISSION_DENIED) ? unqueryable(temporal) : Promise.reject(error)),
      ),
  );
}

/** Returns the names of those that it added. */
export async function addSearchAttributes(link: Link): Promise<string[]> {
  const missing = await missingSearchAttributes(link);
  if (missing.length === 0) return missing;
  const searchAttributes = Object.fromEntries(missing.map((name) => [name, KEYWORD]));
  await link.use((temporal) =>
    operatorOf(temporal)
      .addSearchAttributes({ namespace: temporal.options.namespace, searchAttributes })
      .catch((error: unknown) => {
        if (!hasCode(error, PERMISSION_DENIED)) throw error;
        throw new CountersignError(
          'refused',
          `These credentials may not add search attributes. Have Temporal's administrator add ${missing.join(', ')} as Keyword.`,
        );
      }),
  );
  return missing;
}
