import type { Command } from 'commander';
import type { Setup } from '../../config/setup.js';
import { CountersignError } from '../../protocol/errors.js';
import { limits } from '../../protocol/limits.js';
import { excerpt } from '../../protocol/text.js';
import { type Catalog, hasScopes } from '../../tool-registry/catalog.js';
import { createRetriever } from '../../tool-registry/retrieval/retriever.js';
import { table } from '../format.js';
import { asCount, configOption } from '../options.js';
import { note, print } from '../output.js';
import { withSetup } from './setup.js';

interface Options {
  config?: string;
  agent?: string;
  scopes?: string[];
  limit: number;
}

function toolsOf({ catalog, agents }: Setup, name: string | undefined): Catalog {
  const tools = name === undefined ? catalog : agents.get(name)?.tools;
  if (tools) return tools;
  const known = [...agents.keys()].join(', ');
  throw new CountersignError('not_found', `There is no agent "${excerpt(String(name))}". The config has: ${known}.`);
}

async function search(setup: Setup, query: string, { agent, scopes, limit }: Options): Promise<void> {
  const usable = toolsOf(setup, agent);
  const allow = (name: string): boolean => {
    const tool = usable.get(name);
    return tool !== undefined && (!scopes || hasScopes(tool, scopes));
  };
  const { catalog, embedder } = setup;
  const retriever = await createRetriever([...catalog.values()], { embedder, patient: true });
  const { matches, withheld, degraded } = await retriever.search(query, { limit, allow });
  if (degraded) note(`Searched by words only: ${degraded}`);
  if (withheld) note(`Withheld as destructive and not clearly asked for: ${withheld.join(', ')}`);

  const found = matches.map((match) => ({ ...match, effect: catalog.get(match.name)?.effect }));
  const rows = found.map(({ score, name, effect, why }) => [score.toFixed(2), name, effect, why]);
  const nothing = 'No tool matches. Use other words, or give the tool `examples`.';
  print(found, found.length > 0 ? table([['SCORE', 'TOOL', 'EFFECT', 'WHY'], ...rows]) : [nothing]);
}

export function defineSearch(command: Command): void {
  command
    .description('show the tools that a query retrieves, and why')
    .argument('<query...>', 'a goal, or what a model would ask of find_tools')
    .option('--agent <name>', "search only this agent's tools")
    .option('--scopes <list>', 'search as a caller with only these scopes', (text) => text.split(/[\s,]+/))
    .option('--limit <count>', 'how many matches to show', asCount, limits.toolsPerTurn)
    .addOption(configOption())
    .action((words: string[], options: Options) =>
      withSetup(options.config, (setup) => search(setup, words.join(' '), options)),
    );
}
