// Amounts as people and banks write them. Nothing is rounded or guessed.
import { fromMinor, type Money, toMoney } from '../protocol/money.js';

export type DecimalMark = '.' | ',';

/** The two ways to write 1250.50. Either may also group its digits with spaces or apostrophes. */
const NOTATIONS: Record<DecimalMark, RegExp> = {
  '.': /^(\d*|[1-9]\d{0,2}(?:[, '’]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.(\d+))?$/,
  ',': /^(\d*|[1-9]\d{0,2}(?:[. '’]\d{3})+)(?:,(\d+))?$/,
};

/** A minus may stand on either side, as any dash, or as an accountant's brackets. */
const NEGATIVE = /^[-−–] ?(.+)$|^(.+?) ?[-−–]$|^\((.+)\)$/;

const symbols = new Map<string, string[]>();

/** Longest first: `USD`, `US$`, `$`. */
function marksOf(currency: string): string[] {
  const symbol = (locale: string, currencyDisplay: 'symbol' | 'narrowSymbol'): string =>
    new Intl.NumberFormat(locale, { style: 'currency', currency, currencyDisplay })
      .formatToParts(0)
      .find(({ type }) => type === 'currency')
      ?.value.toUpperCase() ?? currency;
  const marks = symbols.get(currency) ?? [currency, symbol('en-001', 'symbol'), symbol('en', 'narrowSymbol')];
  symbols.set(currency, marks);
  return marks;
}

function readingIn(number: string, mark: DecimalMark): string[] {
  const [matched, whole = '', fraction = ''] = NOTATIONS[mark].exec(number) ?? [];
  if (!matched) return [];
  const significant = fraction.replace(/0+$/, '');
  return [`${BigInt(whole.replace(/\D/g, ''))}${significant && `.${significant}`}`];
}

/** `1.25000E+03` is exact to the cent. `1.25E+03` stops short of it, and gives undefined. */
function withoutExponent(number: string, zero: string): string | undefined {
  const [, first, rest = '', exponent] = /^(\d)(?:[.,](\d+))?E\+?(\d{1,2})$/.exec(number) ?? [];
  if (!first) return number;
  const fraction = rest.slice(Number(exponent));
  if (rest.length < Number(exponent) + zero.slice(2).length) return undefined;
  return `${first}${rest.slice(0, Number(exponent))}.${fraction.padEnd(4, '0')}`;
}

/**
 * The exact amount in a cell, such as `1.250,50 €` or `(80.0000)`. Only its own currency's sign may stand with it.
 * `1.250` reads two ways, and is refused unless `decimal` says which mark the file uses.
 */
export function readAmount(text: string, currency: string, decimal?: DecimalMark): Money & { negative: boolean } {
  const [plain, sign, units, cents = '00'] = /^(-?)(\d{1,20})(?:[.,](\d\d))?$/.exec(text) ?? [];
  // Nearly every amount of a large file is this plain.
  if (plain)
    return { ...toMoney({ value: `${units}.${cents}`, currency }), negative: Boolean(sign) && /[1-9]/.test(text) };
  const { value: zero, currency: code } = fromMinor(0n, currency.toUpperCase());
  if (text.length > 60) throw new RangeError(`"${text.slice(0, 20)}…" is too long for an amount`);
  const bare = marksOf(code).reduce(
    (rest, mark) =>
      rest.replace(mark, (_, at) => (/\d/.test(rest.slice(0, at)) && /\d/.test(rest.slice(at)) ? mark : '')),
    text.toUpperCase(),
  );
  const signed = bare.trim().replace(/^'(?=[-+\d])/, '');
  const minus = NEGATIVE.exec(signed);
  const written = (minus ? minus.slice(1).join('') : signed.replace(/^\+|\+$/, '')).trim();
  const number = withoutExponent(written, zero);
  if (number === undefined) throw new RangeError(`the amount "${text}" may have been rounded: write out its digits`);

  const [first, other] = new Set([...readingIn(number, '.'), ...readingIn(number, ',')]);
  if (!first) throw new RangeError(`"${text}" is not an amount of ${code}: write it like 1250.00 or 1250,00`);
  if (other && !decimal)
    throw new RangeError(`the amount "${text}" could be ${first} or ${other}: write the one you mean`);
  const value = other && decimal === ',' ? other : first;
  return { ...toMoney({ value, currency: code }), negative: minus !== null && value !== '0' };
}

/** The decimal mark that a file's amounts show, if they show one and agree on it. */
export function decimalMarkOf(amounts: string[]): DecimalMark | undefined {
  const shown = new Set<DecimalMark>();
  for (const amount of amounts) {
    const number = /\d[\d.,]{0,58}\d/.exec(amount)?.[0] ?? '';
    const [only, both] = (['.', ','] as const).filter((mark) => NOTATIONS[mark].test(number));
    if (only && !both) shown.add(only);
  }
  return shown.size === 1 ? [...shown][0] : undefined;
}
