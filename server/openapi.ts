// The OpenAPI document, from the service's table.
import { createRequire } from 'node:module';
import { z } from 'zod';
import * as shapes from '../protocol/shapes.js';
import { WHO } from '../service/caller.js';
import type { Operation } from '../service/operation.js';
import { newFreeze } from '../service/operations/controls.js';
import { ledgerEntry } from '../service/operations/ledger.js';
import { schedule } from '../service/operations/schedules.js';
import { agentTask, directCall, taskListing } from '../service/operations/tasks.js';
import { OPERATIONS, placesOf } from '../service/table.js';

type Schema = z.core.JSONSchema.BaseSchema;

export const { version, description } = createRequire(import.meta.url)('countersign/package.json');

const problem = z.object({
  type: z.string(),
  title: z.string(),
  status: z.int(),
  detail: z.string(),
  code: shapes.oneOf('invalid_input, refused, not_found, conflict, rate_limited, unavailable, internal'),
});

const NAMED: Record<string, z.ZodType> = {
  TaskStatus: shapes.taskStatus,
  Effect: shapes.effect,
  Money: shapes.money,
  FileRef: shapes.file,
  Wait: shapes.wait,
  Problem: problem,
  AgentTask: agentTask,
  DirectCall: directCall,
  TaskListing: taskListing,
  Request: shapes.openRequest,
  Receipt: shapes.receipt,
  LedgerEntry: ledgerEntry,
  Freeze: newFreeze,
  Schedule: schedule,
};
const NAMES = new Map<unknown, string>(Object.entries(NAMED).map(([name, shape]) => [shape, name]));

/** Each named shape within `shape` becomes a reference, and so does `shape` itself unless it is being `defined`. */
function schemaOf(shape: z.ZodType, defined = false): Schema {
  const { $schema, ...schema } = z.toJSONSchema(shape, {
    io: 'input',
    unrepresentable: 'any',
    override({ zodSchema, jsonSchema }) {
      if (zodSchema._zod.def.type === 'date') Object.assign(jsonSchema, { type: 'string', format: 'date-time' });
      if (jsonSchema.format) delete jsonSchema.pattern;
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER)
        Object.assign(jsonSchema, { minimum: undefined, maximum: undefined });
      const name = NAMES.get(zodSchema);
      if (!name || (defined && name === NAMES.get(shape))) return;
      for (const keyword of Object.keys(jsonSchema)) delete jsonSchema[keyword];
      jsonSchema.$ref = `#/components/schemas/${name}`;
    },
  });
  return schema;
}

const asJson = (schema: Schema): object => ({ content: { 'application/json': { schema } } });

const AS_BYTES = { content: { '*/*': { schema: { type: 'string', format: 'binary' } } } };

const answering = (shape: z.ZodType, bytes = false): object => ({
  200: { description: 'The answer.', ...(bytes ? AS_BYTES : asJson(schemaOf(shape))) },
  default: {
    description: 'An RFC 9457 problem.',
    content: { 'application/problem+json': { schema: schemaOf(problem) } },
  },
});

const IDEMPOTENCY_KEY = {
  name: 'idempotency-key',
  in: 'header',
  required: false,
  description: 'Stands for `id`.',
  schema: { type: 'string' },
};

function describe(operationId: string, operation: Operation): object {
  const { placeOf } = placesOf(operation);
  const input = schemaOf(operation.input);
  const fields = Object.entries(input.properties ?? {});
  const inBody = fields.filter(([name]) => placeOf(name) === 'body');
  const required = input.required?.filter((name) => placeOf(name) === 'body');
  const body = input.anyOf
    ? input
    : inBody.length > 0 && { ...input, properties: Object.fromEntries(inBody), required };
  const parameters = fields
    .filter(([name]) => placeOf(name) !== 'body')
    .map(([name, schema]) => ({ name, in: placeOf(name), required: input.required?.includes(name) ?? false, schema }));
  return {
    operationId,
    summary: operation.summary,
    description: WHO[operation.who].words,
    security: operation.who === 'anyone' ? [] : [{ token: [] }],
    parameters: operationId === 'startTask' ? [IDEMPOTENCY_KEY] : parameters,
    ...(body && { requestBody: { required: true, ...(operation.file ? AS_BYTES : asJson(body)) } }),
    responses: answering(operation.output, operation.file === 'answer'),
  };
}

export function openApiDocument(): object {
  const paths: Record<string, object> = {};
  for (const [name, operation] of Object.entries(OPERATIONS)) {
    const { method, path } = placesOf(operation);
    paths[path] = { ...paths[path], [method.toLowerCase()]: describe(name, operation) };
  }
  const open = (operationId: string, summary: string, answer: z.ZodType): object => ({
    get: { operationId, summary, responses: answering(answer) },
  });
  return {
    openapi: '3.1.0',
    info: { title: 'Countersign', version, description },
    paths: {
      ...paths,
      '/healthz': open('getHealth', 'Say whether both stores answer', z.object({ ok: z.boolean() })),
      '/openapi.json': open('getOpenApi', 'Describe these routes', z.looseObject({})),
    },
    components: {
      securitySchemes: { token: { type: 'http', scheme: 'bearer', bearerFormat: 'JWT' } },
      schemas: Object.fromEntries(Object.entries(NAMED).map(([name, shape]) => [name, schemaOf(shape, true)])),
    },
  };
}
