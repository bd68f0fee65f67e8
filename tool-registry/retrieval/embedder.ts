import { messageOf } from '../../protocol/errors.js';
import { excerpt } from '../../protocol/text.js';

/** The part of an AI SDK embedding model that retrieval uses. */
export interface Embedder {
  readonly specificationVersion: 'v3' | 'v4';
  readonly provider: string;
  readonly modelId: string;
  readonly maxEmbeddingsPerCall: PromiseLike<number | undefined> | number | undefined;
  /** One vector for each value, in their order. */
  doEmbed(options: { values: string[]; abortSignal?: AbortSignal }): PromiseLike<{ embeddings: number[][] }>;
}

const MAX_BATCH = 64;

export async function batchesFor<Item>(embedder: Embedder, items: Item[]): Promise<Item[][]> {
  const size = Math.min((await embedder.maxEmbeddingsPerCall) || MAX_BATCH, MAX_BATCH);
  const length = Math.ceil(items.length / size);
  return Array.from({ length }, (_, batch) => items.slice(batch * size, (batch + 1) * size));
}

/** One vector of length 1 for each text, so that a dot product is a cosine. */
export async function embed(embedder: Embedder, values: string[], abortSignal: AbortSignal): Promise<Float32Array[]> {
  const { embeddings } = await embedder.doEmbed({ values, abortSignal });
  if (embeddings.length !== values.length) {
    throw new Error(`${embeddings.length} vectors came back for ${values.length} texts`);
  }
  return embeddings.map((vector) => {
    const norm = Math.hypot(...vector);
    if (vector.length === 0 || !Number.isFinite(norm)) throw new Error('a vector is not a list of finite numbers');
    return new Float32Array(vector.map((value) => value / (norm || 1)));
  });
}

/** A provider's own message may quote the API key, so an HTTP failure is reported by its status alone. */
export function describeFailure(embedder: Embedder, error: unknown): string {
  const status = error instanceof Error && 'statusCode' in error ? error.statusCode : undefined;
  return excerpt(`embedder ${embedder.modelId}: ${status ? `HTTP ${status}` : messageOf(error)}`);
}
