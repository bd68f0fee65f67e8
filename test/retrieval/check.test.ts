import { expect, test } from 'vitest';
import { confusablePairs, undescribedFields } from '../../tool-registry/retrieval/check.js';
import { backOffice, tool } from './catalog.js';

const pairsWith = (extra) => confusablePairs([...backOffice, extra]).map(({ tools }) => tools.map(({ name }) => name));

test('pairs tools that say the same, and no others', () => {
  expect(confusablePairs(backOffice)).toEqual([]);
  expect(pairsWith(tool('invoices.get', 'read', 'Fetches the invoice of a supplier.'))).toEqual([
    ['get_invoice', 'invoices.get'],
  ]);
});

test('is stricter when one of the two is destructive', () => {
  const lookAlike = (effect) => tool('purge_customer_ticket', effect, "Purge a customer's support ticket.");
  expect(pairsWith(lookAlike('write'))).toEqual([]);
  expect(pairsWith(lookAlike('destructive'))).toEqual([['archive_customer_ticket', 'purge_customer_ticket']]);
});

test('names undescribed fields at any depth, and accepts a description behind a reference or in a union', () => {
  const schema = {
    properties: {
      bare: { type: 'string' },
      blank: { description: ' ' },
      kind: { const: 'sepa' },
      money: { $ref: '#/$defs/money' },
      note: { anyOf: [{ type: 'string', description: 'Free text' }, { type: 'null' }] },
    },
    $defs: { money: { description: 'An amount', properties: { currency: { type: 'string' } } } },
  };
  expect(undescribedFields(tool('pay', 'write', 'Pay.', { schema }))).toEqual(['bare', 'blank', 'currency']);
});
