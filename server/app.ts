// A route for each row of the service's table. Each verifies the token before it reads the body.

import { Hono, type HonoRequest, type MiddlewareHandler } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { cors } from 'hono/cors';
import { z } from 'zod';
import { checkExact } from '../models/arguments.js';
import { messageOf } from '../protocol/errors.js';
import { tooLarge } from '../protocol/files.js';
import { isObject, type JsonObject, nestsBeyond } from '../protocol/json.js';
import { limits } from '../protocol/limits.js';
import type { Logger } from '../protocol/log.js';
import { TENANT_HEADER } from '../protocol/passkey.js';
import { excerpt } from '../protocol/text.js';
import type { Caller } from '../service/caller.js';
import type { GuardedService } from '../service/guarded.js';
import { type Operation, text } from '../service/operation.js';
import { type Name, OPERATIONS, type Output, placesOf } from '../service/table.js';
import { MCP_PATH, METADATA_PATH, metadataOf, protecting } from './mcp/authorization.js';
import { openApiDocument } from './openapi.js';
import { Problem, problemOf, responseOf } from './problem.js';

type Env = { Variables: { caller: Caller } };

const PREFLIGHT_KEPT_SECONDS = 7200;

const misfit = (message: string, status = 400): Problem => new Problem(status, 'invalid_input', message);

const bounded = (maxSize: number = limits.bodyBytes): MiddlewareHandler =>
  bodyLimit({
    maxSize,
    onError() {
      throw misfit(`The body is over the limit of ${maxSize} bytes.`, 413);
    },
  });

const boundedFile = bodyLimit({
  maxSize: limits.fileBytes,
  onError({ req }) {
    throw misfit(tooLarge(req.query('name') ?? '').message, 413);
  },
});

/** A stranger may have written the file, so no browser may show it, guess its type, or run it on this origin. */
const INERT = {
  'content-disposition': 'attachment',
  'content-security-policy': "sandbox; default-src 'none'; frame-ancestors 'none'",
  'cross-origin-resource-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
};

const download = ({ type, data }: Output<'getFile'>): Response =>
  new Response(data as Uint8Array<ArrayBuffer>, { headers: { ...INERT, 'content-type': type } });

async function fileBody(request: HonoRequest): Promise<object> {
  const type = request.header('content-type');
  if (/^multipart\//i.test(type ?? ''))
    throw misfit("Send the file's own bytes as the body, as `curl --data-binary @FILE` does, and not a form.", 415);
  // curl sends this type when it is given none.
  const unstated = type === 'application/x-www-form-urlencoded';
  return { type: unstated ? undefined : type, data: new Uint8Array(await request.arrayBuffer()) };
}

/** `JSON.parse` alone would round an account number, and take the last of two amounts. */
async function exactBody(request: HonoRequest): Promise<JsonObject> {
  if (!/^application\/json\s*(;|$)/i.test(request.header('content-type') ?? ''))
    throw misfit('Send the body with "Content-Type: application/json".', 415);
  try {
    const json = new TextDecoder('utf-8', { fatal: true }).decode(await request.arrayBuffer());
    const body: unknown = JSON.parse(json);
    // Nesting is checked before the exact parser, which goes down by recursion. A run has its arguments three levels
    // down.
    if (nestsBeyond(body, limits.nesting + 3))
      throw new Error(`It is nested too deeply: the limit is ${limits.nesting} levels.`);
    checkExact(json);
    if (isObject(body)) return body;
    throw new Error('It must be an object.');
  } catch (error) {
    throw error instanceof Problem ? error : misfit(`The body cannot be used as JSON. ${excerpt(messageOf(error))}`);
  }
}

/** The header's value is a quoted string, though most clients send it bare. */
function withIdempotencyKey(body: JsonObject, header: string | undefined): JsonObject {
  const id = header?.replace(/^"(.*)"$/, (_, quoted: string) => quoted.replace(/\\(["\\])/g, '$1'));
  if (id === undefined) return body;
  // Clients encode other characters in different ways, so a retry might name another task.
  if (/[^ -~]/.test(id)) throw misfit('Idempotency-Key takes only ASCII. Send this one as "id".');
  if ((body.id ?? id) !== id) throw misfit('"id" and Idempotency-Key differ. Send one of them.');
  return { ...body, id };
}

async function inputOf(request: HonoRequest, operation: Operation): Promise<object> {
  const { placeOf } = placesOf(operation);
  const { input } = operation;
  const takesBody =
    !(input instanceof z.ZodObject) || Object.keys(input.shape).some((field) => placeOf(field) === 'body');
  const body = takesBody ? await (operation.file ? fileBody : exactBody)(request) : {};
  const query = Object.entries(request.queries());
  const misplaced = [
    ...Object.keys(body).filter((field) => placeOf(field) !== 'body'),
    ...query.flatMap(([field, values]) => (placeOf(field) !== 'query' || values.length > 1 ? field : [])),
  ];
  if (misplaced[0] !== undefined) throw misfit(`"${excerpt(misplaced[0])}" does not go there, or is given twice.`);
  const fields =
    operation === OPERATIONS.startTask
      ? withIdempotencyKey(body as JsonObject, request.header('idempotency-key'))
      : body;
  return { ...fields, ...request.query(), ...request.param() };
}

function tenantIn(request: HonoRequest): string | undefined {
  const header = request.header(TENANT_HEADER);
  if (header === undefined) return undefined;
  try {
    return text.parse(decodeURIComponent(header));
  } catch {
    throw misfit(`${TENANT_HEADER} takes a tenant's name, percent-encoded.`);
  }
}

/** `closing` aborts when the server stops, which ends every wait. `inboxes` are the origins of the pages that may call. */
export function createApp(
  service: GuardedService,
  log: Logger,
  closing: AbortSignal,
  inboxes: string[] = [],
): Hono<Env> {
  const app = new Hono<Env>();
  app.onError((error) => responseOf(problemOf(error, log)));
  app.notFound(({ req }) => {
    const detail = `There is no route ${req.method} ${excerpt(req.path, 100)}. An ID in a path is percent-encoded, and has no tenant in it.`;
    return responseOf(new Problem(404, 'not_found', detail));
  });

  if (inboxes.length > 0) {
    const allowHeaders = ['authorization', 'content-type', TENANT_HEADER];
    app.use(
      '/v1/*',
      cors({ origin: inboxes, allowMethods: ['GET', 'POST'], allowHeaders, maxAge: PREFLIGHT_KEPT_SECONDS }),
    );
  }

  const admit: MiddlewareHandler<Env> = async (c, next) => {
    c.set('caller', await service.stranger(c.req.raw.signal));
    await next();
  };
  const identify: MiddlewareHandler<Env> = async (c, next) => {
    const left = new AbortController();
    const leave = (): void => left.abort();
    // `AbortSignal.any` would keep each request in memory for as long as `closing` lives.
    for (const signal of [closing, c.req.raw.signal]) signal.addEventListener('abort', leave);
    if (closing.aborted) leave();
    try {
      const token = /^Bearer +(\S+)$/i.exec(c.req.header('authorization') ?? '')?.[1];
      c.set('caller', await service.authenticate(token, left.signal, tenantIn(c.req)));
      await next();
    } finally {
      closing.removeEventListener('abort', leave);
    }
  };
  for (const [name, operation] of Object.entries(OPERATIONS) as [Name, Operation][]) {
    const { method, path } = placesOf(operation);
    app.on(
      method,
      path.replace(/\{(\w+)\}/g, ':$1'),
      operation.who === 'anyone' ? admit : identify,
      operation.file ? boundedFile : bounded(operation.bodyBytes),
      async (c) => {
        const output = await service.perform(c.get('caller'), name, await inputOf(c.req, operation));
        return operation.file === 'answer' ? download(output as Output<'getFile'>) : c.json(output as object);
      },
    );
  }

  app.get(METADATA_PATH, async (c) => c.json(await metadataOf(service, c.req)));
  app.post(MCP_PATH, protecting(service), identify, bounded(), async (c) => {
    const body = await exactBody(c.req);
    // A door that no agent calls never loads the library.
    const { serveMcp } = await import('./mcp/serve.js');
    return serveMcp({ service, caller: c.get('caller'), log, inbox: inboxes[0] }, c.req.raw, body);
  });
  // There are no sessions to stream from or to end. Clients of the 2025 revisions ask, and expect this status.
  app.on(['GET', 'DELETE'], MCP_PATH, protecting(service), identify, (c) => c.body(null, 405, { allow: 'POST' }));

  app.get('/healthz', (c) => service.checkHealth().then(() => c.json({ ok: true })));
  let document: object | undefined;
  app.get('/openapi.json', (c) => {
    document ??= openApiDocument();
    return c.json(document);
  });
  return app;
}
