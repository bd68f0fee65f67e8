// How a list is sorted for its signer, with no server and no screen.
import { expect, test } from 'vitest';
import { reviewOf } from '../../protocol/review.js';

const pay = (id, payee, value, more = {}) => ({
  id,
  kind: 'approval',
  tenant: 'acme',
  businessKey: id,
  payee,
  amount: value && { value, currency: 'EUR' },
  ...more,
});
const review = (requests, cannotSign = []) => reviewOf(requests, 'approve', { cannotSign, overLimits: [] });
const idsOf = (requests) => requests.map(({ id }) => id).join(' ');

test('payments are grouped by payee, and the totals hold only what a list may sign', () => {
  const { offered, totals, withoutAmount, payees, leftOut, toCheck } = review(
    [
      pay('none', null, null),
      pay('b1', 'birch', '0.10'),
      pay('c1', 'Cedar', '9.00', { newPayee: true, account: 'C' }),
      pay('a1', 'Alder', '10.00'),
      pay('b2', 'birch', '0.20'),
      pay('yen', 'birch', null, { amount: { value: '5', currency: 'JPY' } }),
      pay('warned', 'Alder', '100.00', { warnings: ['A new account.'] }),
      pay('release', 'Alder', '100.00', { kind: 'release' }),
      pay('own', 'Alder', '100.00'),
    ],
    [{ id: 'own', reason: 'You asked for it.' }],
  );
  expect(idsOf(offered)).toBe('a1 b1 b2 yen c1 none');
  expect({ totals, withoutAmount }).toMatchObject({ totals: [{ value: '19.30' }, { value: '5' }], withoutAmount: 1 });
  expect(payees[1].totals).toMatchObject([{ value: '0.30', requests: 2 }, { currency: 'JPY' }]);
  expect(leftOut.alone.map(({ reasons }) => reasons[0])).toEqual(['A new account.', expect.stringMatching(/alone/)]);
  expect(toCheck.newPayees).toMatchObject([{ payee: 'Cedar', account: 'C' }]);
  expect(idsOf(toCheck.largest)).toBe('a1 yen');
});

test.each([
  [{ payee: 'ALDER' }, {}, 1],
  [{ payeeId: '1' }, {}, 1],
  [{ payeeId: '1', payee: 'Renamed' }, { payeeId: '1' }, 1],
  [{ payeeId: '1' }, { payeeId: '2' }, 0],
  [{ tenant: 'globex' }, {}, 0],
])('a payee at two accounts is two groups, and is pointed at if it is one payee (%j, %j)', (one, other, pointed) => {
  const { payees, toCheck } = review([
    pay('a', 'Alder', '1.00', { account: 'A', ...one }),
    pay('b', 'Alder', '1.00', { account: 'B', ...other }),
  ]);
  expect([payees.length, toCheck.severalAccounts.length]).toEqual([2, pointed]);
});

test("a business key that two of a tenant's requests share is pointed at", () => {
  const { sharedKeys } = review([
    pay('a', 'Alder', '1.00'),
    pay('b', 'Birch', '1.00', { businessKeys: ['b', 'a'] }),
    pay('c', 'Cedar', '1.00', { businessKey: 'b', tenant: 'globex' }),
  ]).toCheck;
  expect(sharedKeys.map(({ key, requests }) => [key, idsOf(requests)])).toEqual([['a', 'a b']]);
});
