import { createRequire } from 'node:module';
import { OpenAPIHono, z } from '@hono/zod-openapi';
import { excerpt } from '../protocol/text.js';
import type { Context } from './context.js';
import { misfit, Problem, problemOf, responseOf } from './problem.js';
import { answering } from './route.js';
import { LEDGER_ROUTES } from './routes/ledger.js';
import { REQUEST_ROUTES } from './routes/requests.js';
import { TASK_ROUTES } from './routes/tasks.js';

const { version, description } = createRequire(import.meta.url)('countersign/package.json');

/** The routes that take no token. */
function addOpenRoutes(app: OpenAPIHono, { probes }: Context): void {
  const about = (path: string, operationId: string, summary: string, answer: z.ZodType) =>
    ({ method: 'get', path, operationId, summary, responses: answering('The answer.', answer) }) as const;

  app.openapi(
    about('/healthz', 'getHealth', 'Say whether both stores answer', z.object({ ok: z.boolean() })),
    async (c) => {
      await Promise.all([probes.postgres(), probes.temporal()]);
      return c.json({ ok: true });
    },
  );
  let document: object | undefined;
  app.openapi(about('/openapi.json', 'getOpenApi', 'Describe these routes', z.looseObject({})), (c) => {
    document ??= app.getOpenAPI31Document({ openapi: '3.1.0', info: { title: 'Countersign', version, description } });
    return c.json(document);
  });
}

export function createApp(context: Context): OpenAPIHono {
  const app = new OpenAPIHono({
    defaultHook: (result) => (result.success ? undefined : responseOf(misfit(result.error))),
  });
  app.onError((error) => responseOf(problemOf(error, context.log)));
  app.notFound(({ req }) => {
    const detail = `There is no route ${req.method} ${excerpt(req.path, 100)}. An ID in a path is percent-encoded, and has no tenant in it.`;
    return responseOf(new Problem(404, 'not_found', detail));
  });
  app.openAPIRegistry.registerComponent('securitySchemes', 'token', {
    type: 'http',
    scheme: 'bearer',
    bearerFormat: 'JWT',
  });
  for (const add of [...TASK_ROUTES, ...REQUEST_ROUTES, ...LEDGER_ROUTES]) add(app, context);
  addOpenRoutes(app, context);
  return app;
}
