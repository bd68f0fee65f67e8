import { within } from '../../protocol/deadline.js';
import { hashOf } from '../../protocol/hash.js';
import { batchesFor, describeFailure, type Embedder, embed } from './embedder.js';
import { type Searchable, textsOf } from './searchable.js';
import { splitCamelCase } from './terms.js';

export interface VectorCache {
  get(hashes: string[]): Promise<Map<string, Float32Array>>;
  put(vectors: Map<string, Float32Array>): Promise<void>;
}

/** The longest that a worker's start or search waits for the embedder. */
const PATIENCE_MS = 3000;
/** For one batch of tools, or one call to the cache. No worker waits for these, but a hung one must end. */
const BATCH_MS = 20_000;
const MAX_TEXT_CHARS = 1000;

function textOf(tool: Searchable): string {
  const { name, description, examples, argumentDescriptions, values } = textsOf(tool);
  const title = splitCamelCase(name).replace(/[_.-]+/g, ' ');
  const lines = [`${title}: ${description}`, examples, argumentDescriptions, values];
  return lines.filter(Boolean).join('\n').slice(0, MAX_TEXT_CHARS).toWellFormed();
}

function cosine(tool: Float32Array, query: Float32Array): number {
  if (tool.length !== query.length) {
    throw new Error(`tool vectors have ${tool.length} dimensions and the query's has ${query.length}`);
  }
  let sum = 0;
  for (let at = 0; at < tool.length; at++) sum += (tool[at] as number) * (query[at] as number);
  return sum;
}

/** The tools' vectors. They are filled in the background, and each search resumes a fill that failed. */
export class SemanticIndex {
  private readonly entries: { hash: string; text: string }[];
  private readonly known = new Map<string, Float32Array>();
  private filling: Promise<Float32Array[]> | undefined;

  constructor(
    tools: Searchable[],
    private readonly embedder: Embedder,
    private readonly cache: VectorCache | undefined,
    private readonly patient: boolean,
  ) {
    const { provider, modelId } = embedder;
    this.entries = tools.map(textOf).map((text) => ({ text, hash: hashOf([provider, modelId, text]) }));
  }

  /** Never rejects: a search reports what is wrong. */
  async start(): Promise<void> {
    await (this.patient ? this.vectors() : within(PATIENCE_MS, () => this.vectors())).catch(() => undefined);
  }

  /** For each text, its cosine with every tool. */
  async compare(texts: string[]): Promise<{ cosines: Float32Array[]; degraded?: string }> {
    try {
      return { cosines: await within(this.patient ? BATCH_MS : PATIENCE_MS, (signal) => this.cosines(texts, signal)) };
    } catch (error) {
      const left = this.missing().length;
      const progress = left > 0 ? ` (${left} of ${this.entries.length} tools are not embedded yet)` : '';
      return { cosines: [], degraded: describeFailure(this.embedder, error) + progress };
    }
  }

  private async cosines(texts: string[], signal: AbortSignal): Promise<Float32Array[]> {
    const tools = await this.vectors();
    const queries: Float32Array[] = [];
    for (const batch of await batchesFor(this.embedder, texts)) {
      signal.throwIfAborted();
      queries.push(...(await embed(this.embedder, batch, signal)));
    }
    return queries.map((query) => new Float32Array(tools.map((tool) => cosine(tool, query))));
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
