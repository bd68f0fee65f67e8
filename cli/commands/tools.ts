import type { Command } from 'commander';
import type { Setup } from '../../config/setup.js';
import { excerpt } from '../../protocol/text.js';
import { table } from '../format.js';
import { configOption } from '../options.js';
import { print } from '../output.js';
import { defineCheck } from '../tools/check.js';
import { defineEval } from '../tools/eval.js';
import { defineSearch } from '../tools/search.js';
import { withSetup } from '../tools/setup.js';

function list({ catalog, agents }: Setup): void {
  const tools = [...catalog.values()].map(({ name, effect, scopes, description }) => ({
    name,
    effect,
    scopes,
    agents: [...agents.values()].filter((agent) => agent.tools.has(name)).map((agent) => agent.name),
    description,
  }));
  const rows = tools.map((tool) => [
    tool.name,
    tool.effect,
    tool.scopes.join(' ') || null,
    tool.agents.join(' ') || null,
    excerpt(tool.description, 80),
  ]);
  const lines = table([['TOOL', 'EFFECT', 'SCOPES', 'AGENTS', 'DESCRIPTION'], ...rows]);
  print(tools, tools.length > 0 ? lines : ['The config has no tools.']);
}

function defineList(command: Command): void {
  command
    .description('list the tools of the config and of its MCP servers')
    .addOption(configOption())
    .action((options: { config?: string }) => withSetup(options.config, list));
}

export function define(command: Command): void {
  defineList(command.command('list'));
  defineSearch(command.command('search'));
  defineCheck(command.command('check'));
  defineEval(command.command('eval'));
}
