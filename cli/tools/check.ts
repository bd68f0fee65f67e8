import type { Command } from 'commander';
import type { Setup } from '../../config/setup.js';
import { schemaProblems } from '../../models/offer.js';
import type { Tool } from '../../tool-registry/catalog.js';
import { confusablePairs, undescribedFields } from '../../tool-registry/retrieval/check.js';
import { table } from '../format.js';
import { configOption } from '../options.js';
import { print } from '../output.js';
import { withSetup } from './setup.js';

interface Finding {
  kind: 'confusable' | 'undescribed' | 'provider';
  tools: string[];
  message: string;
}

function confusable(tools: Tool[]): Finding[] {
  return confusablePairs(tools).map(({ tools: pair, likeness }) => {
    const danger = pair.some(({ effect }) => effect === 'destructive') ? ', and a mix-up is destructive' : '';
    return {
      kind: 'confusable',
      tools: pair.map(({ name }) => name),
      message: `They read ${Math.round(likeness * 100)}% alike${danger}. Say what sets them apart.`,
    };
  });
}

function undescribed(tool: Tool): Finding[] {
  const fields = undescribedFields(tool);
  if (fields.length === 0) return [];
  return [{ kind: 'undescribed', tools: [tool.name], message: `Add a description to: ${fields.join(', ')}.` }];
}

function providerProblems(tool: Tool, { agents }: Setup): Finding[] {
  const users = [...agents.values()].filter((agent) => agent.tools.has(tool.name));
  const messages = new Set(users.flatMap(({ model }) => schemaProblems(model, tool)));
  return [...messages].map((message) => ({ kind: 'provider', tools: [tool.name], message }));
}

function check(setup: Setup, strict: boolean): void {
  const tools = [...setup.catalog.values()];
  const findings = [
    ...confusable(tools),
    ...tools.flatMap(undescribed),
    ...tools.flatMap((tool) => providerProblems(tool, setup)),
  ];
  const rows = findings.map((finding) => [finding.kind, `${finding.tools.join(', ')}: ${finding.message}`]);
  print(findings, findings.length > 0 ? table(rows) : ['Nothing to mend.']);
  if (strict && findings.length > 0) process.exitCode = 1;
}

export function defineCheck(command: Command): void {
  command
    .description('find confusable tools, undescribed fields and schemas that a provider will not enforce')
    .option('--strict', 'exit with 1 if anything is found', false)
    .addOption(configOption())
    .action(({ config, strict }: { config?: string; strict: boolean }) =>
      withSetup(config, (setup) => check(setup, strict)),
    );
}
