import { ATTRIBUTES } from './messages.js';
import { summaryText } from './text.js';

interface Labels {
  tenant: string;
  agent: string;
  batch?: string | null;
}

interface StartOptions {
  staticSummary: string;
  workflowTaskTimeout: number;
  typedSearchAttributes: { key: { name: string; type: 'KEYWORD' }; value: string }[];
}

/** What every workflow of ours starts with, whoever starts it. */
export function startOptions(summary: string, { tenant, agent, batch }: Labels): StartOptions {
  const values = {
    [ATTRIBUTES.tenant]: tenant,
    [ATTRIBUTES.agent]: agent,
    [ATTRIBUTES.batch]: batch,
    [ATTRIBUTES.state]: 'running',
  };
  return {
    staticSummary: summaryText(summary),
    // A workflow task dies with its worker, and only this brings it back.
    workflowTaskTimeout: 6000,
    typedSearchAttributes: Object.entries(values).flatMap(([name, value]) =>
      value ? { key: { name, type: 'KEYWORD' }, value } : [],
    ),
  };
}
