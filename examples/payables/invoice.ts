import { z } from 'countersign';

/** The input of one task. It comes from the caller, so the model can read it and cannot change it. */
export const Invoice = z.object({
  number: z.string(),
  vendor: z.string(),
  purchaseOrder: z.string(),
  /** A decimal string with exactly the currency's number of decimals, so equal amounts are equal strings. */
  amount: z.string(),
  currency: z.string(),
  memo: z.string(),
});
export type Invoice = z.infer<typeof Invoice>;

/**
 * One spelling for `INV-1042`, `inv 1042` and `INV/001042`: a reminder is rarely typed like its original.
 * A break between two digits stays, because `26-1-12` and `26-11-2` are two invoices.
 */
export function normalise(invoiceNumber: string): string {
  const parts =
    invoiceNumber
      .normalize('NFKC')
      .toUpperCase()
      .replace(/\p{Cf}/gu, '')
      .match(/\p{L}+|\p{N}+/gu) ?? [];
  return parts
    .map((part) => part.replace(/^0+(?=\d)/, ''))
    .join('-')
    .replace(/(?<!\p{N})-|-(?!\p{N})/gu, '');
}

/** A spreadsheet fills an empty cell with a dash, or with words such as these. */
export const hasNumber = ({ number }: Invoice): boolean => !/^(|NA|NONE|NULL|TBD)$/.test(normalise(number));

/** `1,250.00 EUR` */
export function money({ amount, currency }: { amount: string; currency: string }): string {
  return `${amount.replace(/^\d+/, (whole) => BigInt(whole).toLocaleString('en'))} ${currency}`;
}
