import { z } from 'zod';
import type { Agent } from '../../config/agents.js';
import type { ToolSpec } from '../../models/types.js';
import { FIND_TOOLS, READ_RESULT } from '../../protocol/built-ins.js';
import { hasScopes, type Tool } from '../../tool-registry/catalog.js';
import { type CompiledInput, compileInput } from '../../tool-registry/input/compile.js';

interface BuiltIn extends ToolSpec {
  input: CompiledInput;
}

function builtIn(name: string, description: string, schema: z.ZodType): BuiltIn {
  const input = compileInput(schema);
  return { name, description, input, schema: input.jsonSchema };
}

const findTools = builtIn(
  FIND_TOOLS,
  'Only a few tools are shown at a time. Search for the tool that the next step needs; the matches replace the present ones.',
  z.object({ query: z.string().min(1).describe('What you need to do next, in a few words') }),
);

const readResult = builtIn(
  READ_RESULT,
  'Read on in a result that was too long to show whole.',
  z.object({ id: z.string().regex(/^[0-9a-f]+$/), offset: z.int().min(0) }),
);

export const BUILT_INS: ReadonlyMap<string, BuiltIn> = new Map(
  [findTools, readResult].map((tool) => [tool.name, tool]),
);

export function mayUse(agent: Agent, scopes: string[], name: string): boolean {
  const tool = agent.tools.get(name);
  return tool !== undefined && hasScopes(tool, scopes);
}

/** The first `count` tools that the caller may use, without walking a catalog of thousands. */
export function usableTools(agent: Agent, scopes: string[], count: number): Tool[] {
  const usable: Tool[] = [];
  for (const tool of agent.tools.values()) {
    if (!hasScopes(tool, scopes)) continue;
    usable.push(tool);
    if (usable.length === count) break;
  }
  return usable;
}

/** Whether the caller's tools all fit in a turn, so that there is nothing to retrieve. */
export function allFit(agent: Agent | undefined, scopes: string[]): boolean {
  return agent !== undefined && usableTools(agent, scopes, agent.maxTools + 1).length <= agent.maxTools;
}

/** The tools for one turn. The same inputs give the same list, which keeps a provider's prompt cache warm. */
export function toolsFor(agent: Agent, scopes: string[], retrieved: string[], paging: boolean): ToolSpec[] {
  const pager = paging && agent.maxTools > 2 ? [readResult] : [];
  const usable = usableTools(agent, scopes, agent.maxTools + 1);
  if (usable.length + pager.length <= agent.maxTools) return [...usable, ...pager];

  const room = agent.maxTools - pager.length - 1;
  const allowed = (name: string): boolean => mayUse(agent, scopes, name);
  // A pinned tool gives way before the last retrieved one does, or a search could bring nothing.
  const names = new Set([...agent.pinned.filter(allowed).slice(0, room - 1), ...retrieved.filter(allowed)]);
  // A catalog that only paging has pushed over the limit keeps as much of itself as fits.
  if (usable.length <= agent.maxTools) for (const { name } of usable) names.add(name);
  return [...[...names].slice(0, room).flatMap((name) => agent.tools.get(name) ?? []), findTools, ...pager];
}
