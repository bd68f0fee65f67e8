import { expect, test } from 'vitest';
import { readAmount } from '../../reconcile/amount.js';

test.each([
  ['1250.5', 'EUR', '1250.50'],
  ['1250,50', 'EUR', '1250.50'],
  ['1,250.50', 'EUR', '1250.50'],
  ['1.250,50 €', 'EUR', '1250.50'],
  ['1 250,50', 'EUR', '1250.50'],
  ["CHF 1'250.50", 'CHF', '1250.50'],
  ['$1,250,000', 'USD', '1250000.00'],
  ['US$ 5', 'USD', '5.00'],
  ['12,50,000.00', 'INR', '1250000.00'],
  ['100', 'EUR', '100.00'],
  ['+.5', 'EUR', '0.50'],
  ['1.25050E+03', 'EUR', '1250.50'],
  ['80.0000', 'EUR', '80.00'],
  ['0', 'EUR', '0.00'],
  ['1200', 'JPY', '1200'],
  ['0.125', 'KWD', '0.125'],
  ['9007199254740993.01', 'EUR', '9007199254740993.01'],
])('%s %s is %s', (text, currency, value) => {
  expect(readAmount(text, currency)).toEqual({ value, currency, negative: false });
});

test.each(['-5.00', '−5,00', '5.00-', '(5.00)', '-€5', '€-5', 'EUR (5.00)', "'-5.00"])('%s is negative', (text) => {
  expect(readAmount(text, 'eur')).toEqual({ value: '5.00', currency: 'EUR', negative: true });
});

test.each([
  ['1.250', 'could be 1.25 or 1250'],
  ['1,250', 'could be 1250 or 1.25'],
  ['1250.505', 'more decimals'],
  ['$90.00', 'not an amount of EUR'],
  ['12€50', 'not an amount'],
  ['1.25E+3', 'may have been rounded'],
  ['12,34,5', 'not an amount'],
  ['--5', 'not an amount'],
  ['€', 'not an amount'],
])('%s is refused', (text, cause) => {
  expect(() => readAmount(text, 'EUR')).toThrow(cause);
});
