import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { CountersignError } from '../../protocol/errors.js';
import type { Embedder } from './semantic.js';

const RUNTIME = '@huggingface/transformers';
const require = createRequire(import.meta.url);

// Declared here because the runtime is an optional peer, and its types may be absent.
type Extractor = (texts: string[], options: { pooling: 'mean' }) => Promise<{ tolist(): number[][] }>;
interface Runtime {
  pipeline(task: 'feature-extraction', model: string, options: object): Promise<Extractor>;
}

function findRuntime(): string {
  try {
    return require.resolve(RUNTIME, { paths: [process.cwd(), fileURLToPath(new URL('.', import.meta.url))] });
  } catch (cause) {
    // The runtime's install script only fetches CUDA libraries, so it can be skipped.
    const message = `A local embedder needs ${RUNTIME}. Run: npm install --ignore-scripts ${RUNTIME}`;
    throw new CountersignError('invalid_config', message, { cause });
  }
}

/**
 * Runs a mean-pooled ONNX sentence model in this process, on one CPU thread. `model` is a Hugging Face name,
 * downloaded at first use, or the absolute path of a folder.
 */
export function localEmbedder(model: string): Embedder {
  const runtimePath = findRuntime();
  let loading: Promise<Extractor> | undefined;
  const load = (): Promise<Extractor> =>
    (require(runtimePath) as Runtime)
      .pipeline('feature-extraction', model, { dtype: 'fp32', session_options: { intraOpNumThreads: 1 } })
      .catch((error: unknown) => {
        loading = undefined;
        throw error;
      });
  return {
    specificationVersion: 'v3',
    provider: 'local',
    modelId: model,
    // A batch is padded to its longest text and holds up the event loop while it runs.
    maxEmbeddingsPerCall: 4,
    async doEmbed({ values }): Promise<{ embeddings: number[][] }> {
      loading ??= load();
      const extract = await loading;
      return { embeddings: (await extract(values, { pooling: 'mean' })).tolist() };
    },
  };
}
