// A route is declared once. Its schemas validate what comes in, type what goes out, and become the OpenAPI document.
import { type OpenAPIHono, type RouteConfig, z } from '@hono/zod-openapi';
import type { Context as HonoContext } from 'hono';
import { JSON_BODY } from './body.js';
import { authenticate, type Caller } from './caller.js';
import type { Context } from './context.js';
import { problem } from './schemas.js';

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

export type Route = (app: OpenAPIHono, context: Context) => void;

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
