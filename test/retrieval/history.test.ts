import fc from 'fast-check';
import { expect, test } from 'vitest';
import { historyOf } from '../../tool-registry/retrieval/evaluate.js';
import { createRetriever } from '../../tool-registry/retrieval/retriever.js';
import { backOffice, namesOf, topicEmbedder } from './catalog.js';

const bare = backOffice.map((tool) => ({ ...tool, examples: [] }));
const used = (name, query, times = 1) => Array.from({ length: times }, () => ({ query, expected: [name] }));

async function searchAfter(past, options = {}, tools = bare) {
  const retriever = await createRetriever(tools, options);
  const history = await historyOf(retriever, past);
  return async (query, more = {}) => namesOf(await retriever.search(query, { limit: 4, history, ...more }));
}

test('finds a tool by the words that led to it, if the caller may use it', async () => {
  const search = await searchAfter(used('pay_invoice', 'square up with Acme'));
  expect(await search('square up with Globex')).toEqual(['pay_invoice']);
  expect(await search('square up with Globex', { allow: (name) => name !== 'pay_invoice' })).toEqual([]);
});

test('finds a tool by the meaning of what led to it, or of an example', async () => {
  const embedder = topicEmbedder();
  const byUse = await searchAfter(used('get_vendor', 'weather'), { embedder });
  const tools = bare.map((tool) => (tool.name === 'get_vendor' ? { ...tool, examples: ['weather'] } : tool));
  const byExample = await searchAfter([], { embedder }, tools);
  for (const search of [byUse, byExample]) expect(await search('umbrella')).toEqual(['get_forecast', 'get_vendor']);
});

test('credits each tool with its own step of a goal', async () => {
  const query = 'Fetch the vendor in Oslo. Then get the weather at the harbour.';
  const search = await searchAfter([{ query, expected: ['get_vendor', 'get_forecast'] }]);
  expect([await search('Oslo'), await search('harbour')]).toEqual([['get_vendor'], ['get_forecast']]);
});

test('look-alikes that nobody has used do not keep out what was learned', async () => {
  const query = 'Who is behind this purchase order?';
  const tools = [...bare, { ...bare[0], name: 'sign_purchase_order' }];
  expect(await (await searchAfter([], {}, tools))(query)).not.toContain('get_customer');
  expect(await (await searchAfter(used('get_customer', query, 20), {}, tools))(query)).toContain('get_customer');
});

test('past use does not make a deletion of an archiving', async () => {
  const goal = 'archive this ticket and delete the account';
  const search = await searchAfter([...used('delete_customer_account', goal, 9), ...used('list_tickets', 'open ones')]);
  expect(await search('archive this ticket', { limit: 99 })).not.toContain('delete_customer_account');
  expect(await search(goal)).toContain('delete_customer_account');
});

test("replacing a tool's uses leaves nothing of the old ones", async () => {
  const retriever = await createRetriever(backOffice);
  const history = await historyOf(retriever, [...used('get_vendor', 'settle it'), ...used('pay_invoice', 'weather')]);
  for (const name of ['get_vendor', 'pay_invoice', 'no_longer_a_tool']) history.set(name, []);
  const query = 'settle the vendor, whatever the weather';
  expect(await retriever.search(query, { limit: 9, history })).toEqual(await retriever.search(query, { limit: 9 }));
});

test.each(['examples', 'past use'])('%s of other tools cost a tool at most the two open places', async (kind) => {
  const words = bare.flatMap(({ description }) => description.split(' '));
  const text = fc.array(fc.constantFrom(...words), { minLength: 1, maxLength: 6 }).map((picked) => picked.join(' '));
  const plain = await searchAfter([]);
  const property = fc.asyncProperty(text, fc.shuffledSubarray(bare, { minLength: 6 }), async (query, known) => {
    // The worst case: every one of them is known for these very words.
    const tools = bare.map((tool) => (known.includes(tool) ? { ...tool, examples: [query, query] } : tool));
    const past = known.flatMap(({ name }) => used(name, query, 2));
    const search = await (kind === 'examples' ? searchAfter([], {}, tools) : searchAfter(past));
    const owed = (await plain(query)).filter((name) => !known.some((tool) => tool.name === name)).slice(0, 2);
    expect(await search(query)).toEqual(expect.arrayContaining(owed));
    expect(await search(query)).toEqual((await search(query, { limit: 99 })).slice(0, 4));
  });
  await fc.assert(property, { seed: 18, numRuns: 30 });
});
