import currencies from 'currency-codes';

/** The two ways to write 1250.50. Either may also group its digits with spaces or apostrophes. */
const NOTATIONS = [
  /^(\d+|[1-9]\d{0,2}(?:[, '’]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.(\d+))?$/,
  /^(\d+|[1-9]\d{0,2}(?:[. '’]\d{3})+)(?:,(\d+))?$/,
];

/** An exact decimal string with the currency's number of decimals. Throws rather than round or guess. */
export function parseAmount(text: string, currency: string): string {
  const digits = currencies.code(currency)?.digits;
  if (digits === undefined) throw new Error(`"${currency}" is not a currency code such as EUR`);
  const number = withoutCurrency(text, currency);
  if (/^[-−(]|-$/.test(number)) throw new Error(`the amount "${text}" is negative, and credit notes are not paid`);
  if (/\dE[+-]?\d/i.test(number)) throw new Error(`the amount "${text}" may have been rounded: write out its digits`);

  const [reading, other] = new Set(NOTATIONS.flatMap((notation) => read(number, notation)));
  if (!reading) throw new Error(`"${text}" is not an amount of ${currency}: write it like 1250.00 or 1250,00`);
  if (other) throw new Error(`the amount "${text}" could be ${reading} or ${other}: write the one you mean`);

  const [whole = '', fraction = ''] = reading.split('.');
  if (fraction.length > digits) throw new Error(`the amount "${text}" has more decimals than ${currency} allows`);
  return digits > 0 ? `${whole}.${fraction.padEnd(digits, '0')}` : whole;
}

/** Only the row's own currency is dropped, so `$90` in a row of euros is refused. */
function withoutCurrency(text: string, currency: string): string {
  const format = new Intl.NumberFormat('en', { style: 'currency', currency, currencyDisplay: 'narrowSymbol' });
  const symbol = format.formatToParts(0).find(({ type }) => type === 'currency')?.value ?? currency;
  const upper = text.toUpperCase();
  for (const mark of [currency, symbol.toUpperCase()]) {
    if (upper.startsWith(mark)) return upper.slice(mark.length).trim();
    if (upper.endsWith(mark)) return upper.slice(0, -mark.length).trim();
  }
  return text;
}

function read(number: string, notation: RegExp): string[] {
  const [, whole, fraction = ''] = notation.exec(number) ?? [];
  if (!whole) return [];
  return [`${BigInt(whole.replace(/\D/g, ''))}.${fraction}`.replace(/\.?0*$/, '')];
}
