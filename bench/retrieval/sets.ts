import { resolve } from 'node:path';
import { readCatalog, readQueries } from '../../cli/tools/labelled-files.js';
import type { LabelledQuery } from '../../tool-registry/retrieval/evaluate.js';
import type { Embedder, Searchable } from '../../tool-registry/retrieval/retriever.js';

export interface DataSet {
  title: string;
  tools: Searchable[];
  queries: LabelledQuery[];
}

export const FOLDERS = { BFCL: 'bfcl', MetaTool: 'metatool', 'Seal-Tools': 'sealtools' };

export const percent = (share: number): string => (share * 100).toFixed(1);
export const count = (value: number): string => Math.round(value).toLocaleString('en');

export function printTable(head: string[], rows: string[][]): void {
  const lines = rows.map((row) => `| ${row.join(' | ')} |`);
  console.log([`| ${head.join(' | ')} |`, `|${'---|'.repeat(head.length)}`, ...lines, ''].join('\n'));
}

export async function inTurn<Item, Result>(items: Item[], work: (item: Item) => Promise<Result>): Promise<Result[]> {
  const results: Result[] = [];
  for (const item of items) results.push(await work(item));
  return results;
}

export function loadSets(root: string): Promise<DataSet[]> {
  return inTurn(Object.entries(FOLDERS), async ([title, folder]) => {
    const tools = await readCatalog(resolve(root, folder, 'tools.jsonl'));
    return { title, tools, queries: await readQueries(resolve(root, folder, 'queries.jsonl'), tools) };
  });
}

/** Embeds each text once, however many folds ask for it. */
export function remembering(embedder: Embedder): Embedder {
  const known = new Map<string, number[]>();
  return {
    ...embedder,
    async doEmbed({ values }) {
      const fresh = values.filter((text) => !known.has(text));
      const { embeddings } = fresh.length > 0 ? await embedder.doEmbed({ values: fresh }) : { embeddings: [] };
      for (const [at, text] of fresh.entries()) known.set(text, embeddings[at] ?? []);
      return { embeddings: values.map((text) => known.get(text) ?? []) };
    },
  };
}
