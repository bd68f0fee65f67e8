// A route is declared once. Its schemas validate what comes in, type what goes out, and become the OpenAPI document.

import { type OpenAPIHono, type RouteConfig, z } from '@hono/zod-openapi';
import type { Context as HonoContext, MiddlewareHandler } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { checkExact } from '../models/arguments.js';
import { messageOf } from '../protocol/errors.js';
import { nestsBeyond } from '../protocol/json.js';
import { limits } from '../protocol/limits.js';
import { excerpt } from '../protocol/text.js';
import { authenticate, type Caller } from './caller.js';
import type { Context } from './context.js';
import { Problem } from './problem.js';
import { problem } from './schemas.js';

const bounded = bodyLimit({
  maxSize: limits.bodyBytes,
  onError() {
    throw new Problem(413, 'invalid_input', `The body is over the limit of ${limits.bodyBytes} bytes.`);
  },
});

/** `JSON.parse` alone would round an account number, and take the last of two amounts. */
const exact: MiddlewareHandler = async ({ req }, next) => {
  if (!/^application\/json\s*(;|$)/i.test(req.header('content-type') ?? '')) {
    throw new Problem(415, 'invalid_input', 'Send the body with "Content-Type: application/json".');
  }
  try {
    const text = new TextDecoder('utf-8', { fatal: true }).decode(await req.arrayBuffer());
    // Before the exact parser, which goes down by recursion. The body itself is one level.
    if (nestsBeyond(JSON.parse(text), limits.nesting + 1)) {
      throw new Error(`It is nested too deeply: the limit is ${limits.nesting} levels.`);
    }
    checkExact(text);
  } catch (error) {
    throw new Problem(400, 'invalid_input', `The body cannot be used as JSON. ${excerpt(messageOf(error))}`);
  }
  await next();
};

const JSON_BODY = [bounded, exact];

interface Shapes {
  params?: z.ZodObject;
  query?: z.ZodObject;
  headers?: z.ZodObject;
  body?: z.ZodType;
}

type Asked<Request extends Shapes> = { [Part in keyof Request]: z.output<Request[Part]> } & {
  caller: Caller;
  /** Aborts when the caller hangs up. */
  left: AbortSignal;
};

interface Declaration<Request extends Shapes, Answer extends z.ZodType> {
  method: 'get' | 'post';
  path: string;
  operationId: string;
  summary: string;
  request: Request;
  answer: Answer;
  /** It is served while Temporal is down, when every other route is a 503. */
  despiteTemporal?: true;
  serve(context: Context, asked: Asked<Request>): Promise<NoInfer<z.input<Answer>>>;
}

type Route = (app: OpenAPIHono, context: Context) => void;

export const answering = (description: string, schema: z.ZodType): RouteConfig['responses'] => ({
  200: { description, content: { 'application/json': { schema } } },
  default: { description: 'An RFC 9457 problem.', content: { 'application/problem+json': { schema: problem } } },
});

/** No route is declared without its token being verified, and before its body is read. */
export function route<Request extends Shapes, Answer extends z.ZodType>({
  request: { body, query = z.strictObject({}), ...parts },
  answer,
  despiteTemporal,
  serve,
  ...about
}: Declaration<Request, Answer>): Route {
  return (app, context) => {
    const identify = async (c: HonoContext, next: () => Promise<void>): Promise<void> => {
      c.set('caller', await authenticate(context, c.req.header('authorization')));
      if (!despiteTemporal) await context.probes.temporal();
      await next();
    };
    const config: RouteConfig = {
      ...about,
      security: [{ token: [] }],
      middleware: [identify, ...(body ? JSON_BODY : [])],
      request: {
        ...parts,
        query,
        ...(body && { body: { required: true, content: { 'application/json': { schema: body } } } }),
      },
      responses: answering('The answer.', answer),
    };
    const handle = async (c: HonoContext): Promise<Response> => {
      const [params, query, headers, body] = ['param', 'query', 'header', 'json'].map((part) =>
        c.req.valid(part as never),
      );
      const asked = { params, query, headers, body, caller: c.get('caller'), left: c.req.raw.signal };
      return c.json((await serve(context, asked as unknown as Asked<Request>)) as object);
    };
    app.openapi(config, handle as never);
  };
}
