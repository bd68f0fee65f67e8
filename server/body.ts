import type { MiddlewareHandler } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { checkExact } from '../models/arguments.js';
import { messageOf } from '../protocol/errors.js';
import { nestsBeyond } from '../protocol/json.js';
import { limits } from '../protocol/limits.js';
import { excerpt } from '../protocol/text.js';
import { Problem } from './problem.js';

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

export const JSON_BODY = [bounded, exact];
