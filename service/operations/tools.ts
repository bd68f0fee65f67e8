// The tools that can be called with no model, for callers who learn of them here and keep no IDs.
import { z } from 'zod';
import { CountersignError } from '../../protocol/errors.js';
import { canonicalJson } from '../../protocol/hash.js';
import { isObject, type Json, type JsonObject } from '../../protocol/json.js';
import { limits } from '../../protocol/limits.js';
import { objectOf } from '../../protocol/schema.js';
import * as shapes from '../../protocol/shapes.js';
import { excerpt } from '../../protocol/text.js';
import { checkWork, directWork, fingerprintOf } from '../../protocol/work.js';
import { type PublishedTool, publishedTools } from '../../store/configs.js';
import { type Caller, Denied } from '../caller.js';
import { invalid, operation } from '../operation.js';
import { submitOrJoin } from '../submit.js';
import { directCall } from './tasks.js';

const mayCall = ({ scopes }: Caller, tool: PublishedTool): boolean =>
  tool.scopes.every((scope) => scopes?.includes(scope) ?? true);

/**
 * A model that asks again may spell out a default that it had left out, or the reverse. These spellings only find the
 * earlier task. A new one gets the arguments as they were sent, since a worker may compute another default.
 */
function spellingsOf(args: Json, schema: JsonObject): Json[] {
  if (!isObject(args)) return [args];
  const defaults = Object.entries(objectOf(schema.properties)).flatMap(([name, property]) => {
    const value = objectOf(property).default;
    if (value === undefined) return [];
    return !Object.hasOwn(args, name) || canonicalJson(args[name]) === canonicalJson(value) ? { name, value } : [];
  });
  let spellings = [args];
  for (const { name, value } of defaults.slice(0, limits.repeatDefaults))
    spellings = spellings.flatMap(({ [name]: _, ...rest }) => [rest, { ...rest, [name]: value }]);
  return spellings;
}

export const TOOL_OPERATIONS = {
  listTools: operation({
    summary: 'List the tools that can be called with no model, as the workers have them',
    route: 'GET /v1/tools',
    who: 'callers',
    input: z.strictObject({}),
    output: z.object({
      tools: z.array(
        z.object({
          name: z.string(),
          description: z.string(),
          effect: z.string(),
          scopes: z.array(z.string()),
          repeatable: z.literal(true).optional().describe('Only a call with an ID can use it, so MCP leaves it out.'),
          input: shapes.anyJson,
        }),
      ),
    }),
    async run({ database, link }, caller) {
      const tools = await publishedTools(database.sql, link.settings.taskQueue);
      return { tools: tools.filter((tool) => mayCall(caller, tool)) };
    },
  }),

  callTool: operation({
    summary: "Start a direct call with no ID, or join the caller's task that has the same tool and arguments",
    route: 'POST /v1/calls',
    who: 'callers',
    needsTemporal: true,
    input: directCall.pick({ tool: true, args: true }),
    output: shapes.taskStatus.extend({ joined: z.boolean().describe('It repeats that task, and started nothing.') }),
    async run(context, caller, asked) {
      if (!caller.verified) throw invalid('Only a door knows whose call this would repeat. Give the call an "id".');
      const work = directWork(asked);
      checkWork(work);
      const tools = await publishedTools(context.database.sql, context.link.settings.taskQueue);
      const tool = tools.find(({ name }) => name === asked.tool);
      if (!tool)
        throw new CountersignError('not_found', `No worker has a tool "${excerpt(asked.tool)}" with \`direct: true\`.`);
      // Admission checks the scopes too, but a call that joins never gets there.
      if (!mayCall(caller, tool)) {
        const scopes = tool.scopes.join(' ');
        throw new Denied('insufficient_scope', `The tool ${tool.name} needs the scopes ${scopes}.`, scopes);
      }
      if (tool.repeatable)
        throw invalid(`The tool ${tool.name} is repeatable, so only an "id" can tell a retry from a new call.`);
      const alike = spellingsOf(work.input ?? null, tool.input).map((input) => fingerprintOf({ ...work, input }));
      return submitOrJoin(context, caller, work, alike);
    },
  }),
};
