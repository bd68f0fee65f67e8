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
    ['archive this ticket', 'delete_customer_account'],
    ["archive this customer's ticket", 'delete_customer_account'],
    ['list the support tickets', 'delete_customer_account'],
    ['flag the invoice for review', 'pay_invoice'],
    ['match the invoice to its purchase order', 'pay_invoice'],
  ])('is withheld for "%s", and the search says so', async (query, name) => {
    const found = await (await createRetriever(backOffice)).search(query, { limit: 99 });
    expect(namesOf(found)).not.toContain(name);
    expect(found.withheld).toContain(name);
  });

  test.each([
    ["what is the balance of the customer's account?", 'get_account_balance', "The balance of a customer's account."],
    ["update the customer's account email", 'update_account_email', "Update the email of a customer's account."],
    ["close this customer's ticket", 'close_ticket', "Close a customer's ticket."],
  ])('is withheld for "%s" once %s serves it', async (query, name, description) => {
    const names = await search(query, { limit: 99 }, [...backOffice, tool(name, 'write', description)]);
    expect(names[0]).toBe(name);
    expect(names).not.toContain('delete_customer_account');
  });

  test('is reported as withheld only if the caller may use it and it would have had a place', async () => {
    const retriever = await createRetriever(backOffice);
    const allow = (name) => name !== 'delete_customer_account';
    expect((await retriever.search('archive this ticket', { limit: 99, allow })).withheld).toBeUndefined();
    expect((await retriever.search('archive this ticket', { limit: 1 })).withheld).toBeUndefined();
  });

  test('does not stand in for a harmless tool that the caller may not use', async () => {
    const allow = (name) => name === 'delete_customer_account';
    expect(await search("archive this customer's ticket", { allow })).toEqual([]);
  });

  test('is not lifted over a better match by a clause that only shares its verb', async () => {
    const query = 'Fetch the vendor and list their purchase orders, then pay attention to the weather';
    const harmless = backOffice.map((each) => ({ ...each, effect: 'read' as const }));
    expect(await search(query)).toEqual(await search(query, {}, harmless));
  });

  test('is told from its look-alikes when every tool is destructive, as from an MCP server', async () => {
    const tools = backOffice.map((each) => ({ ...each, effect: 'destructive' as const }));
    expect(await search("archive this customer's ticket", {}, tools)).toEqual(['archive_customer_ticket']);
    expect(await search('show the weather in my city', {}, tools)).toEqual(['get_forecast']);
  });

  describe.each(['read', 'destructive'])("among an accounting server's tools that are %s", (effect) => {
    const books = [
      tool('books.list-payments', effect, 'List each payment against an invoice.'),
      ...['list', 'create', 'update', 'email'].map((verb) =>
        tool(`books.${verb}-invoice`, effect, `${verb} invoices.`),
      ),
      tool('books.create-payment', 'destructive', 'Create a payment against an invoice.'),
    ];

    test.each(['Pay invoice INV-7', 'Record a payment against invoice INV-7'])('has a place for "%s"', async (query) =>
      expect(await search(query, {}, books)).toContain('books.create-payment'),
    );

    test("is not withheld for opening with a look-alike's verb", async () =>
      expect(await search('Email invoice INV-7 with payment', { limit: 99 }, books)).toContain('books.create-payment'));

    test('is not withheld for a verb that no tool has', async () =>
      expect(await search('Settle invoice INV-7', { limit: 99 }, books)).toContain('books.create-payment'));
  });
});

test("a tool's name alone brings it first, if the caller may use it", async () => {
  const tools = [...backOffice, tool('do_it', 'destructive', 'Run.'), tool('invoice', 'destructive', 'Bill a client.')];
  for (const { name } of tools) expect(await search(` ${name}\n`, { limit: 1 }, tools)).toEqual([name]);
  expect(await search('do_it', { allow: (name) => name !== 'do_it' }, tools)).toEqual([]);
});
