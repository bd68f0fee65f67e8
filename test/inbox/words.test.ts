// What the page says of amounts, dates and a run's requests, in whichever locale the tests run.
import { expect, test } from 'vitest';
import { day, money, nounFor, prose, remarksOn, toolsOf } from '../../inbox/words.js';

const amount = { value: '30000.00', currency: 'EUR' };
const payment = { kind: 'approval', tool: 'pay_invoice', amount };

test("an amount in the server's sentence is written as the reader's other amounts are", () => {
  expect(prose('It can pay 30,000.00 EUR in all.')).toBe(`It can pay ${money(amount)} in all.`);
});

test.each(['1.250 EUR', '1.250,00 EUR', '1,250 EUR', 'INV-10.00 EUR', '100 LTD', '1 250.00 EUR', '1’250.00 EUR'])(
  '%s is left as it was written',
  (text) => expect(prose(text)).toBe(text),
);

test('a day of another year names that year', () => {
  const year = new Date().getFullYear();
  expect(day(`${year + 1}-06-15`)).toContain(String(year + 1));
  expect(day(`${year}-06-15`)).not.toContain(String(year));
});

test.each([
  [{}, [], 'payment'],
  [{ tool: 'change_account', amount: null }, ['Change account'], 'item'],
  [{ tool: 'refund', undo: { of: 'a' } }, ['Reversal', 'Refund'], 'item'],
  [{ editors: ['ann'], trail: ['It was asked before.'] }, ['Edited', 'Has a notice'], 'payment'],
])('a request with %j in a run of payments is marked %j', (differences, remarks, noun) => {
  const run = [{ ...payment, ...differences }, payment, payment];
  const [[usualTool]] = toolsOf(run);
  expect([remarksOn(run[0], usualTool), nounFor(run)]).toEqual([remarks, noun]);
});
