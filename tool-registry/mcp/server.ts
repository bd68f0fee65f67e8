import { z } from 'zod';
import { CountersignError } from '../../protocol/errors.js';
import { excerpt } from '../../protocol/text.js';
import { callback } from '../checking.js';
import { describeIssues } from '../input/validator.js';
import type { Outcome } from '../outcome.js';
import type { ToolDefinition } from '../tool.js';
import type { McpResult } from './result.js';

export type McpToolOptions = Partial<ToolDefinition> & {
  /** What an error from a mutation means. Default `'unknown'` if it is destructive or has an `amount`, else `'failed'`. */
  onError?: 'failed' | 'unknown';
  /** Reads each result, errors included, into an outcome. If it throws or gives none, a mutation is unknown. */
  readResult?: (result: McpResult) => Outcome | undefined | PromiseLike<Outcome | undefined>;
};

export type HttpHeaders = Record<string, string>;

export type McpServer = {
  /** The start of the name of each of the server's tools. */
  name: string;
  /** Takes each tool's effect from the server's own hints. */
  trustAnnotations?: boolean;
  /** By the server's name for a tool, or `'*'`. `false` leaves the tool out. */
  tools?: Record<string, McpToolOptions | false>;
} & (
  | { command: string; args?: string[]; env?: Record<string, string>; cwd?: string }
  | {
      url: string;
      /** A function is asked before each call, so it can renew a token. */
      headers?: HttpHeaders | (() => HttpHeaders | PromiseLike<HttpHeaders>);
    }
);

export const texts = z.record(z.string(), z.string()).optional();
const toolOptions = z.looseObject({
  onError: z.enum(['failed', 'unknown']).optional(),
  readResult: callback.optional(),
});
const common = {
  // With no dot in a server's name, `server.tool` can be read in only one way.
  name: z.string().regex(/^[\w-]{1,32}$/, 'use 1 to 32 letters, digits, _ or -'),
  trustAnnotations: z.boolean().optional(),
  tools: z
    .record(
      z.string(),
      z.union(
        [z.literal(false), toolOptions],
        "use false or options, with onError 'failed' or 'unknown' and readResult a function",
      ),
    )
    .optional(),
};
const overStdio = z.strictObject({
  ...common,
  command: z.string().min(1),
  args: z.array(z.string()).optional(),
  env: texts,
  cwd: z.string().optional(),
});
const overHttp = z.strictObject({
  ...common,
  url: z
    .url({ protocol: /^https?$/, abort: true })
    .refine((url) => !new URL(url).username && !new URL(url).password, 'move the credentials to headers'),
  headers: z.preprocess((headers) => (typeof headers === 'function' ? undefined : headers), texts),
});

export function serverMistake(name: string, problem: string): CountersignError {
  return new CountersignError('invalid_config', `MCP server "${excerpt(name)}": ${problem}`);
}

export function checkServers(servers: McpServer[]): void {
  const names = new Set<string>();
  for (const server of servers) {
    const { error } = ('url' in server ? overHttp : overStdio).safeParse(server);
    if (error) throw serverMistake(String(server.name), describeIssues(error.issues));
    if (names.has(server.name)) throw serverMistake(server.name, 'two servers have this name. Rename one.');
    names.add(server.name);
  }
}
