import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { createRetriever } from '../../tool-registry/retrieval/retriever.js';
import { backOffice, memoryCache, namesOf, topicEmbedder } from './catalog.js';

const limit = 4;
const hang = () => new Promise<never>(() => {});
const refuse = () => Promise.reject(new Error('connection refused'));

afterEach(() => vi.useRealTimers());

test('finds by meaning what shares no word with the query', async () => {
  const retriever = await createRetriever(backOffice, { embedder: topicEmbedder() });
  expect(await retriever.search('do I need an umbrella', { limit })).toEqual({
    matches: [{ name: 'get_forecast', score: 1, why: 'similarity 1.00' }],
  });
});

test('offers a destructive tool for its meaning, and not for its likeness', async () => {
  const retriever = await createRetriever(backOffice, { embedder: topicEmbedder() });
  const offered = async (query) => namesOf(await retriever.search(query, { limit: 99 }));
  expect(await offered('erase them')).toContain('delete_customer_account');
  expect(await offered("archive this customer's ticket")).not.toContain('delete_customer_account');
});

test('embeds a tool again only when its text or the model changes', async () => {
  const cache = memoryCache();
  const texts = backOffice.length + backOffice.flatMap(({ examples }) => examples).length;
  const embedded = async (tools, embedder) => {
    await createRetriever(tools, { embedder, cache });
    expect(embedder.calls.every((call) => call.length <= embedder.maxEmbeddingsPerCall)).toBe(true);
    return embedder.calls.flat().length;
  };
  expect(await embedded(backOffice, topicEmbedder())).toBe(texts);
  expect(await embedded(backOffice, topicEmbedder())).toBe(0);
  expect(await embedded(backOffice.with(0, { ...backOffice[0], examples: ['file it'] }), topicEmbedder())).toBe(1);
  expect(await embedded(backOffice, topicEmbedder('another'))).toBe(texts);
});

test('does without a cache that fails', async () => {
  const retriever = await createRetriever(backOffice, {
    embedder: topicEmbedder(),
    cache: { get: refuse, put: refuse },
  });
  expect(namesOf(await retriever.search('umbrella', { limit }))).toEqual(['get_forecast']);
});

const faults = [
  ['is down', refuse, 'connection refused'],
  ['hangs', hang, 'no answer within 3 s'],
  ['sends too few vectors', async () => ({ embeddings: [] }), '0 vectors came back'],
  ['sends NaN', async ({ values }) => ({ embeddings: values.map(() => [Number.NaN]) }), 'finite numbers'],
] as const;

for (const moment of ['from the start', 'later']) {
  test.each(faults)(`searches by words while the embedder %s ${moment}`, async (_, fault, reason) => {
    vi.useFakeTimers();
    const soon = async (promise) => (await Promise.all([promise, vi.advanceTimersByTimeAsync(3000)]))[0];
    const embedder = topicEmbedder();
    if (moment === 'from the start') embedder.behaviour = fault;
    const retriever = await soon(createRetriever(backOffice, { embedder }));
    embedder.behaviour = fault;
    const lexical = await (await createRetriever(backOffice)).search('flag the invoice', { limit });
    expect(await soon(retriever.search('flag the invoice', { limit }))).toEqual({
      ...lexical,
      degraded: expect.stringContaining(reason),
    });

    embedder.behaviour = undefined;
    await vi.advanceTimersByTimeAsync(20_000);
    const recovered = await retriever.search('umbrella', { limit });
    expect([namesOf(recovered), recovered.degraded]).toEqual([['get_forecast'], undefined]);
  });
}

test('does not compare vectors of different sizes', async () => {
  const embedder = topicEmbedder();
  const retriever = await createRetriever(backOffice, { embedder });
  embedder.behaviour = async () => ({ embeddings: [[1, 0]] });
  expect((await retriever.search('invoice', { limit })).degraded).toContain('7 dimensions');
});

test('sends the embedder a bounded part of a long goal', async () => {
  const embedder = topicEmbedder();
  const retriever = await createRetriever(backOffice, { embedder });
  embedder.calls.length = 0;
  await retriever.search('Flag the invoice. '.repeat(14_000), { limit });
  expect(embedder.calls.flat()).toHaveLength(13);
  expect(embedder.calls.flat().join('').length).toBeLessThan(8002);
});

test("takes an AI SDK provider's model, and keeps its key out of the reason", async () => {
  let keyIsValid = true;
  const server = createServer(async (request, response) => {
    const { embeddings } = await topicEmbedder().doEmbed({ values: JSON.parse(await text(request)).input });
    const data = embeddings.map((embedding) => ({ embedding }));
    const error = { message: `Incorrect key: ${request.headers.authorization}` };
    response.writeHead(keyIsValid ? 200 : 401).end(JSON.stringify(keyIsValid ? { data } : { error }));
  });
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  onTestFinished(() => void server.close());
  const baseURL = `http://127.0.0.1:${server.address().port}`;
  const embedder = createOpenAICompatible({ name: 'test', baseURL, apiKey: 'sk-secret' }).embeddingModel('small');
  const retriever = await createRetriever(backOffice, { embedder, patient: true });
  expect(namesOf(await retriever.search('umbrella', { limit }))).toEqual(['get_forecast']);
  keyIsValid = false;
  expect((await retriever.search('umbrella', { limit })).degraded).toBe('embedder small: HTTP 401');
});
