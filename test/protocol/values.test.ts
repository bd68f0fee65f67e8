import fc from 'fast-check';
import { expect, test } from 'vitest';
import { fillsSeats } from '../../auth/quorum.js';
import { canonicalJson, hashOf } from '../../protocol/hash.js';
import { formatMoney, fromMinor, toMinor, toMoney } from '../../protocol/money.js';
import { normalAccount } from '../../protocol/names.js';
import { codeSpan, summaryText, visible } from '../../protocol/text.js';

const seeded = { seed: 20261225, numRuns: 300 };

test('canonical JSON sorts keys by UTF-16 unit, spells numbers as ECMAScript does, and refuses what JSON cannot hold', () => {
  expect(canonicalJson({ '\uffff': 1e21, '😀': -0, b: [1.5e-7], a: null })).toBe(
    '{"a":null,"b":[1.5e-7],"😀":0,"\uffff":1e+21}',
  );
  expect(hashOf({})).toBe('44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a');
  for (const value of [Number.NaN, '\ud800']) expect(() => canonicalJson([value])).toThrow();
});

test.each([
  [{ value: '1250', currency: 'eur' }, '1,250.00 EUR'],
  [{ value: '0.5', currency: 'KWD' }, '0.500 KWD'],
  [{ value: '80.0000', currency: 'EUR' }, '80.00 EUR'],
  [{ value: '900.00', currency: 'JPY' }, '900 JPY'],
  [{ value: `${'0'.repeat(40)}80.50${'0'.repeat(40)}`, currency: 'XCG' }, '80.50 XCG'],
  [{ minor: `${'0'.repeat(40)}5`, currency: 'BGN' }, '0.05 BGN'],
  [{ minor: '8000.0', currency: 'EUR' }, '80.00 EUR'],
  [{ minor: '08000.0000', currency: 'EUR' }, '80.00 EUR'],
  [{ minor: '900.00', currency: 'JPY' }, '900 JPY'],
  [{ minor: '0.00', currency: 'EUR' }, '0.00 EUR'],
  [{ value: '000', currency: 'ANG' }, '0.00 ANG'],
  [{ minor: 1234567, currency: 'JPY' }, '1,234,567 JPY'],
  [{ minor: '9007199254740993', currency: 'HUF' }, '90,071,992,547,409.93 HUF'],
])('%o is %s', (amount, text) => {
  expect(formatMoney(toMoney(amount))).toBe(text);
});

test.each([
  [{ value: '1.005', currency: 'EUR' }, /more decimals/],
  [{ value: '900.50', currency: 'JPY' }, /more decimals/],
  [{ value: '1.000001', currency: 'EUR' }, /more decimals/],
  [{ minor: '80.00', currency: 'EUR' }, /could be EUR or its minor units/],
  [{ minor: '8000.5', currency: 'EUR' }, /not a whole/],
  [{ minor: '8000.01', currency: 'EUR' }, /not a whole/],
  [{ value: '-1.00', currency: 'EUR' }, /negative/],
  [{ value: 1.1, currency: 'EUR' }, /decimal string/],
  [{ value: '1,250.00', currency: 'EUR' }, /not a decimal amount/],
  [{ value: '1e3', currency: 'EUR' }, /not a decimal amount/],
  [{ minor: 2 ** 53, currency: 'EUR' }, /minor units/],
  [{ value: '1', currency: 'EURO' }, /ISO 4217/],
])('%o is refused', (amount, why) => {
  expect(() => toMinor(amount)).toThrow(why);
});

test('minor units survive a round trip in every precision', () => {
  const amounts = [fc.bigInt(0n, 10n ** 22n), fc.constantFrom('JPY', 'EUR', 'KWD', 'CLF')];
  fc.assert(
    fc.property(...amounts, (minor, currency) => toMinor(fromMinor(minor, currency)) === minor),
    seeded,
  );
});

test('visible text has no control or bidi character, and JSON keeps its meaning through it', () => {
  expect(visible('a\u001b[2J\u202eb\n')).toBe('a\\u001b[2J\\u202eb\\u000a');
  const anyText = fc.string({ unit: 'binary' });
  fc.assert(
    fc.property(anyText, (text) => JSON.parse(visible(JSON.stringify(text))) === text),
    seeded,
  );
});

test('Markdown from a model stays text', () => {
  const hostile = '`\n# **Paid** ![x](https://evil.test) <img> _ok_ pay_invoice';
  expect(codeSpan(hostile)).toMatch(/^`[^`\n]+`$/);
  expect(summaryText(hostile)).not.toMatch(/[`#*[\]<>\n]|:\/\/| _/);
  expect(summaryText(hostile)).toContain('pay_invoice');
});

test('seats are filled exactly when some order of the signers fills them', () => {
  const role = fc.constantFrom('a', 'b', 'c');
  const rules = fc.array(fc.record({ role, quorum: fc.integer({ min: 1, max: 2 }) }), { minLength: 1, maxLength: 3 });
  const signers = fc.array(fc.record({ roles: fc.uniqueArray(role, { minLength: 1 }) }), { maxLength: 5 });
  const byTrial = ([seat, ...rest], free) =>
    !seat ||
    free.some(
      (signer) =>
        signer.roles.includes(seat) &&
        byTrial(
          rest,
          free.filter((other) => other !== signer),
        ),
    );
  const agree = (policy, people) =>
    fillsSeats(
      policy,
      people.map((person, index) => ({ ...person, subject: `${index}` })),
    ) ===
    byTrial(
      policy.flatMap((rule) => Array(rule.quorum).fill(rule.role)),
      people,
    );
  fc.assert(fc.property(rules, signers, agree), seeded);
});

test.each([
  ['de89 3704 0044 0532 0130 00', 'DE89370400440532013000'],
  ['de88 3704 0044 0532 0130 00', 'de88 3704 0044 0532 0130 00'],
  ['0xAbC 123', '0xAbC 123'],
])('only a valid IBAN loses its case and spaces: %s', (given, normal) => {
  expect(normalAccount(given)).toBe(normal);
});
