import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { limits } from '../../protocol/limits.js';
import { createRetriever } from '../../tool-registry/retrieval/retriever.js';
import { backOffice, namesOf, tool } from './catalog.js';

const search = async (query, options = {}, tools = backOffice) =>
  namesOf(await (await createRetriever(tools)).search(query, { limit: 4, ...options }));

describe('search by words', () => {
  const line = { properties: { costCentre: { description: 'Who bears the expense', enum: ['marketing', 7] } } };
  const booking = tool('ledger.postHTTPEntry', 'write', 'Books journals.', {
    examples: ['accrue the rent'],
    schema: { properties: { lines: { items: { anyOf: [{ $ref: '#/$defs/line' }] } } }, $defs: { line } },
  });

  test.each(['http', 'ENTRIES', 'booking', 'rént', 'lines', 'centre', 'expenses', 'marketing'])(
    'finds a tool by "%s"',
    async (query) => expect(await search(query, {}, [...backOffice, booking])).toEqual([booking.name]),
  );

  test.each(['', ' \n', 'could you please', 'xylophone', '__proto__ constructor', '\ud800'])(
    'finds nothing for %j',
    async (query) => expect(await search(query)).toEqual([]),
  );

  test("says which of the query's words matched", async () => {
    const { matches } = await (await createRetriever(backOffice)).search('weather in two cities', { limit: 4 });
    expect(matches).toEqual([{ name: 'get_forecast', score: 1, why: 'words: weather, cities' }]);
  });

  test('filters before it ranks', async () => {
    const query = 'list the purchase orders of a vendor';
    expect(await search(query, { limit: 1, allow: (name) => name === 'get_vendor' })).toEqual(['get_vendor']);
  });

  test('gives a short sentence its tool beside a long one', async () => {
    const query = 'Fetch and list the purchase orders of the vendor, create one, match the invoice to it. Weather?';
    expect(await search(query)).toContain('get_forecast');
  });

  test('reads the two ends of the largest goal', async () => {
    const filler = 'Lorem ipsum dolor. '.repeat(limits.goalBytes / 40);
    const goal = `Flag the invoice below.\n${filler}Weather forecast.${filler}\nThen refund the charge.`;
    const names = await search(goal, { limit: 20 });
    expect(names.slice(0, 2).sort()).toEqual(['flag_invoice', 'refund_charge']);
    expect(names).not.toContain('get_forecast');
  });

  test('ranks the same whatever the order of the catalog, and a limit only cuts the list', async () => {
    const words = backOffice.flatMap(({ description }) => description.split(' '));
    const queries = fc.array(fc.constantFrom(...words), { minLength: 1 }).map((picked) => picked.join(' '));
    const catalogs = fc.shuffledSubarray(backOffice, { minLength: backOffice.length });
    await fc.assert(
      fc.asyncProperty(queries, catalogs, async (query, tools) => {
        expect(await search(query, {}, tools)).toEqual((await search(query, { limit: 99 })).slice(0, 4));
      }),
      { seed: 6, numRuns: 50 },
    );
  });
});

describe('a destructive tool', () => {
  test.each([
    ["delete the customer's account", 'delete_customer_account'],
    ["close this customer's account", 'delete_customer_account'],
    ["archive the ticket, then delete the customer's account", 'delete_customer_account'],
    ['match invoice INV-1042 to its purchase order and vendor, pay it if it matches, else flag it', 'pay_invoice'],
    ['Check the invoice against the purchase order of the vendor and settle it', 'pay_invoice'],
    ["erase the customer's account", 'delete_customer_account'],
    ['find the account and delete it', 'delete_customer_account'],
    ['pay', 'pay_salary'],
    ['the customer wants a refund', 'refund_charge'],
    ['find a way to delete the account', 'delete_customer_account'],
  ])('is offered for "%s"', async (query, name) => expect(await search(query)).toContain(name));

  test.each([
    "archive this customer's ticket",
    "look up the customer's account",
    "update the customer's account email",
    "what is the balance of the customer's account?",
    "close this customer's ticket",
    "delete this customer's invoice",
    "delete this customer's ticket",
    'show the refunds of this charge',
    'flag the supplier invoice',
    'customer',
  ])('is not offered for "%s"', async (query) => {
    const names = await search(query, { limit: 99 });
    expect(names).not.toEqual([]);
    expect(backOffice.filter(({ name, effect }) => effect === 'destructive' && names.includes(name))).toEqual([]);
  });

  test('does not stand in for a harmless tool that the caller may not use', async () => {
    const allow = (name) => name === 'delete_customer_account';
    expect(await search("archive this customer's ticket", { allow })).toEqual([]);
  });

  test('is told from its look-alikes when every tool is destructive, as from an MCP server', async () => {
    const tools = backOffice.map((each) => ({ ...each, effect: 'destructive' as const }));
    expect(await search("archive this customer's ticket", {}, tools)).toEqual(['archive_customer_ticket']);
    expect(await search('show the weather in my city', {}, tools)).toEqual(['get_forecast']);
  });
});
