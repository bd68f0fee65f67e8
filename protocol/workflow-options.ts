import { hashOf } from './hash.js';
import { ATTRIBUTES } from './messages.js';
import { codeSpan, summaryText } from './text.js';

interface Labels {
  tenant: string;
  agent: string;
  batch?: string | null;
}

interface StartOptions {
  staticSummary: string;
  workflowTaskTimeout: number;
  priority: { fairnessKey: string; priorityKey?: number };
  typedSearchAttributes: { key: { name: string; type: 'KEYWORD' }; value: string }[];
}

/** For decisions and for money in doubt. New work has Temporal's default of 3. */
export const URGENT = { priorityKey: 1 } as const;

/** A Markdown link to a page of the Temporal UI. `path` is what follows `workflows`. */
export function uiLink(text: string, namespace: string, path: string): string {
  const url = `/namespaces/${encodeURIComponent(namespace)}/workflows${path}`;
  return `[${text}](${url.replaceAll('(', '%28').replaceAll(')', '%29')})`;
}

/** The static details of a child's workflow. */
export const linkToParent = (namespace: string, parent: string): string =>
  `${uiLink('Its parent', namespace, `/${encodeURIComponent(parent)}`)} is ${codeSpan(parent)}.`;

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
    // Activities inherit the key. A hash is used because Temporal takes 64 bytes, and a tenant's name may be longer.
    priority: { fairnessKey: hashOf(tenant).slice(0, 16) },
    // A workflow task dies with its worker, and only this timeout brings it back.
    workflowTaskTimeout: 6000,
    typedSearchAttributes: Object.entries(values).flatMap(([name, value]) =>
      value ? { key: { name, type: 'KEYWORD' }, value } : [],
    ),
  };
}
