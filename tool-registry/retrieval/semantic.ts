import { within } from '../../protocol/bounded.js';
import { messageOf } from '../../protocol/errors.js';
import { chunksOf } from '../../protocol/groups.js';
import { hashOf } from '../../protocol/hash.js';
import { excerpt } from '../../protocol/text.js';
import { type Searchable, textsOf } from './searchable.js';
import { splitCamelCase } from './terms.js';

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

async function batchesFor<Item>(embedder: Embedder, items: Item[]): Promise<Item[][]> {
  const size = Math.min((await embedder.maxEmbeddingsPerCall) || MAX_BATCH, MAX_BATCH);
  return chunksOf(items, size);
}

/** One vector of length 1 for each text, so that a dot product is a cosine. */
async function embed(embedder: Embedder, values: string[], abortSignal: AbortSignal): Promise<Float32Array[]> {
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
function describeFailure(embedder: Embedder, error: unknown): string {
  const status = error instanceof Error && 'statusCode' in error ? error.statusCode : undefined;
  return excerpt(`embedder ${embedder.modelId}: ${status ? `HTTP ${status}` : messageOf(error)}`);
}

export interface VectorCache {
  get(hashes: string[]): Promise<Map<string, Float32Array>>;
  put(vectors: Map<string, Float32Array>): Promise<void>;
}

interface Embedded {
  catalog: Float32Array[];
  vectors: Float32Array[];
  degraded?: string;
}

/** The longest that a worker's start or search waits for the embedder. */
const PATIENCE_MS = 3000;
/** For one batch of tools, or one call to the cache. No worker waits for either, but a call that hangs must end. */
const BATCH_MS = 20_000;
const MAX_TEXT_CHARS = 1000;

export const clipped = (text: string): string => text.slice(0, MAX_TEXT_CHARS).toWellFormed();

/** What is embedded of a tool. */
export function textOf(tool: Searchable): string {
  const { name, description, argumentDescriptions, values } = textsOf(tool);
  const title = splitCamelCase(name).replace(/[_.-]+/g, ' ');
  const lines = [`${title}: ${description}`, argumentDescriptions, values];
  return clipped(lines.filter(Boolean).join('\n'));
}

/** Vectors have length 1, so this is their cosine. Four sums run side by side, since a search spends its time here. */
export function dot(a: Float32Array, b: Float32Array): number {
  let first = 0;
  let second = 0;
  let third = 0;
  let fourth = 0;
  let at = 0;
  for (; at + 3 < a.length; at += 4) {
    first += (a[at] as number) * (b[at] as number);
    second += (a[at + 1] as number) * (b[at + 1] as number);
    third += (a[at + 2] as number) * (b[at + 2] as number);
    fourth += (a[at + 3] as number) * (b[at + 3] as number);
  }
  for (; at < a.length; at++) first += (a[at] as number) * (b[at] as number);
  return first + second + third + fourth;
}

/**
 * The vectors of a catalog's texts. The vectors are filled in the background, and each search resumes a fill that
 * failed.
 */
export class SemanticIndex {
  private readonly entries: { hash: string; text: string }[];
  private readonly known = new Map<string, Float32Array>();
  private filling: Promise<Float32Array[]> | undefined;

  constructor(
    texts: string[],
    private readonly embedder: Embedder,
    private readonly cache: VectorCache | undefined,
    private readonly patient: boolean,
  ) {
    const { provider, modelId } = embedder;
    this.entries = texts.map((text) => ({ text, hash: hashOf([provider, modelId, text]) }));
  }

  /** Never rejects: a search reports what is wrong. */
  async start(): Promise<void> {
    await (this.patient ? this.vectors() : within(PATIENCE_MS, () => this.vectors())).catch(() => undefined);
  }

  /**
   * A vector for each of some other texts, with the catalog's. If either cannot be had, gives no vectors and says why.
   */
  async embed(texts: string[]): Promise<Embedded> {
    try {
      return await within(this.patient ? BATCH_MS : PATIENCE_MS, (signal) => this.embedNow(texts, signal));
    } catch (error) {
      const left = this.missing().length;
      const progress = left > 0 ? ` (${left} of the tools' ${this.entries.length} texts are not embedded yet)` : '';
      return { catalog: [], vectors: [], degraded: describeFailure(this.embedder, error) + progress };
    }
  }

  private async embedNow(texts: string[], signal: AbortSignal): Promise<Embedded> {
    const catalog = await this.vectors();
    const vectors: Float32Array[] = [];
    for (const batch of await batchesFor(this.embedder, texts)) {
      signal.throwIfAborted();
      vectors.push(...(await embed(this.embedder, batch, signal)));
    }
    for (const { length } of vectors) {
      const other = catalog.find((vector) => vector.length !== length);
      if (other) throw new Error(`tool vectors have ${other.length} dimensions and the query's has ${length}`);
    }
    return { catalog, vectors };
  }

  private vectors(): Promise<Float32Array[]> {
    this.filling ??= this.fill().catch((error: unknown) => {
      this.filling = undefined;
      throw error;
    });
    return this.filling;
  }

  private missing(): { hash: string; text: string }[] {
    return this.entries.filter(({ hash }) => !this.known.has(hash));
  }

  private async fill(): Promise<Float32Array[]> {
    const cached = await this.tryCache((cache) => cache.get(this.missing().map(({ hash }) => hash)));
    for (const [hash, vector] of cached ?? []) this.known.set(hash, vector);
    // Texts of like length share a batch, which spares a local model most of its padding.
    const shortestFirst = this.missing().sort((a, b) => a.text.length - b.text.length);
    for (const batch of await batchesFor(this.embedder, shortestFirst)) {
      const texts = batch.map(({ text }) => text);
      const vectors = await within(BATCH_MS, (signal) => embed(this.embedder, texts, signal));
      const fresh = new Map(batch.map(({ hash }, at) => [hash, vectors[at] as Float32Array]));
      for (const [hash, vector] of fresh) this.known.set(hash, vector);
      await this.tryCache((cache) => cache.put(fresh));
    }
    return this.entries.map(({ hash }) => this.known.get(hash) as Float32Array);
  }

  /** The cache only saves time, so the embedder stands in for one that fails. */
  private async tryCache<Value>(use: (cache: VectorCache) => Promise<Value>): Promise<Value | undefined> {
    const { cache } = this;
    return cache && within(BATCH_MS, () => use(cache)).catch(() => undefined);
  }
}
