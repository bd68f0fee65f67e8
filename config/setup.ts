import { z } from 'zod';
import type { IdentityConfig } from '../auth/identity.js';
import type { Approvers } from '../auth/quorum.js';
import type { Logger } from '../protocol/log.js';
import type { Limit } from '../protocol/money-limits.js';
import { type Catalog, compileCatalog } from '../tool-registry/catalog.js';
import { callback, checked, mistake, positiveDuration, repeated } from '../tool-registry/checking.js';
import type { Embedder } from '../tool-registry/retrieval/retriever.js';
import { type Agent, compileAgent } from './agents.js';
import type { Config } from './define.js';
import { compileHooks, type Hook, hookList } from './hooks.js';
import { checkControls, compileLimit, idlePatterns } from './limits.js';
import { checkIdentity, compileApprovers, inboxShape, unmeetablePolicies } from './people.js';

/** A config that has been checked, with its MCP servers connected. */
export interface Setup {
  catalog: Catalog;
  agents: ReadonlyMap<string, Agent>;
  identity: IdentityConfig | undefined;
  approvers: Approvers;
  limits: Limit[];
  embedder: Embedder | undefined;
  learn: boolean;
  /** Every tool queue, with its rate limit if it has one. */
  queues: ReadonlyMap<string, number | undefined>;
  hooks: Hook[];
  stalledAfterMs: number;
  warnings: string[];
  close(): Promise<void>;
}

const list = z.array(z.unknown()).optional();

const shape = z.strictObject({
  tools: list,
  mcp: list,
  agents: list,
  identity: z.looseObject({}).optional(),
  approvers: list,
  inbox: inboxShape.optional(),
  limits: list,
  retrieval: z
    .strictObject({ embedder: z.object({ doEmbed: callback }).optional(), learn: z.boolean().optional() })
    .optional(),
  queues: z.record(z.string(), z.strictObject({ perSecond: z.number().positive() })).default({}),
  notify: hookList,
  stalledAfter: positiveDuration.default(15 * 60_000),
});

function assemble(config: Config, options: z.output<typeof shape>, catalog: Catalog): Omit<Setup, 'close'> {
  const agents = (config.agents ?? []).map((agent) => compileAgent(agent, catalog));
  if (agents.length === 0 && ![...catalog.values()].some(({ direct }) => direct))
    throw mistake('The config', 'agents', 'it needs an agent, or a tool with `direct: true`');
  const twice = repeated(agents.map(({ name }) => name));
  if (twice) throw mistake(`Agent "${twice}"`, 'name', 'two agents have this name');

  const queues = new Map<string, number | undefined>();
  for (const { queue } of catalog.values()) if (queue) queues.set(queue, options.queues[queue]?.perSecond);
  const idle = Object.keys(options.queues).find((queue) => !queues.has(queue));
  if (idle) throw mistake('The config', `queues.${idle}`, 'no tool names this queue');

  const approvers = compileApprovers(config.approvers ?? []);
  const limits = (config.limits ?? []).map((limit, index) => compileLimit(limit, index, catalog));
  checkControls(limits, catalog);
  return {
    catalog,
    agents: new Map(agents.map((agent) => [agent.name, agent])),
    identity: config.identity && checkIdentity(config.identity),
    approvers,
    limits,
    embedder: config.retrieval?.embedder,
    learn: config.retrieval?.learn ?? false,
    queues,
    hooks: compileHooks(options.notify),
    stalledAfterMs: options.stalledAfter,
    warnings: unmeetablePolicies(catalog, limits, approvers),
  };
}

/** Throws an `invalid_config` error for the first mistake. */
export async function setUp(config: Config, log: Logger): Promise<Setup> {
  const options = checked('The config', shape, config);
  const own = config.tools ?? [];
  const takenNames = own.map((tool) => tool?.name);
  const mcp = config.mcp?.length
    ? await (await import('../tool-registry/mcp/source.js')).connectMcp(config.mcp, { takenNames, log })
    : undefined;
  const close = async (): Promise<void> => mcp?.close();
  try {
    const setup = assemble(config, options, compileCatalog([...own, ...(mcp?.tools ?? [])]));
    for (const idle of idlePatterns(setup.limits, setup.catalog)) log.warn({}, idle);
    return { ...setup, close };
  } catch (error) {
    await close();
    throw error;
  }
}
