import type { Command } from 'commander';
import { CountersignError, messageOf } from '../../protocol/errors.js';
import { evaluate } from '../../tool-registry/retrieval/evaluate.js';
import { localEmbedder } from '../../tool-registry/retrieval/local-embedder.js';
import type { Embedder } from '../../tool-registry/retrieval/retriever.js';
import { fields } from '../format.js';
import { note, print } from '../output.js';
import { readCatalog, readQueries } from './labelled-files.js';

interface Options {
  catalog: string;
  queries: string;
  history?: string;
  embedder?: string;
}

/** Loads the model at once, because a first download can outlast the retriever's deadlines. */
async function loadEmbedder(model: string): Promise<Embedder> {
  const embedder = localEmbedder(model);
  note(`Loading ${model} and embedding the tools.`);
  try {
    await embedder.doEmbed({ values: ['ready'] });
    return embedder;
  } catch (error) {
    const advice = 'Name a model with ONNX weights, such as Xenova/all-MiniLM-L6-v2.';
    throw new CountersignError('unavailable', `Cannot load ${model} (${messageOf(error)}). ${advice}`);
  }
}

const percent = (share: number): string => `${(share * 100).toFixed(1)}%`;

async function run(options: Options): Promise<void> {
  const tools = await readCatalog(options.catalog);
  const queries = await readQueries(options.queries, tools);
  const past = options.history === undefined ? undefined : await readQueries(options.history, tools);
  const embedder = options.embedder === undefined ? undefined : await loadEmbedder(options.embedder);
  const result = await evaluate(tools, queries, { embedder, past });
  const lines = fields({
    Tools: tools.length,
    Queries: queries.length,
    'Past queries': past?.length,
    'Recall@1': percent(result.recallAt1),
    'Recall@3': percent(result.recallAt3),
    'Recall@4': percent(result.recallAt4),
    'Recall@5': percent(result.recallAt5),
    Search: `p50 ${result.p50Ms} ms, p99 ${result.p99Ms} ms`,
    Embedding: embedder && `p50 ${result.embeddingP50Ms} ms a query, on top of the search`,
  });
  print(result, lines);
}

export function defineEval(command: Command): void {
  command
    .description('measure recall and latency on your own labelled queries')
    .requiredOption('--catalog <file>', 'JSON Lines of { name, description, parameters }')
    .requiredOption('--queries <file>', 'JSON Lines of { query, expected: [tool names] }')
    .option('--history <file>', 'past use to learn from, oldest first, in the format of --queries')
    .option('--embedder <model>', 'search by meaning too, with this local ONNX model')
    .action(run);
}
