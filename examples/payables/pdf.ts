// An invoice as a PDF: a page for people and models, and the same facts as data for code, as an e-invoice has them.
import { Invoice, money } from './invoice.js';

/** The page's font has Latin-1 only. The data keeps every character. */
const literal = (text: string): string => `(${text.replace(/[^ -~\xa0-\xff]/gu, '?').replace(/[()\\]/g, '\\$&')})`;

export function pdfOf(invoice: Invoice): Buffer {
  const { vendor, number, purchaseOrder, memo } = invoice;
  const lines = [vendor, `Invoice ${number}`, `Your order ${purchaseOrder}`, `Total ${money(invoice)}`, memo];
  const page = `BT /F1 14 Tf 24 TL 72 780 Td ${lines.map((line) => `${literal(line)} '`).join(' ')} ET`;
  const objects = [
    `<< /Invoice <${Buffer.from(JSON.stringify(invoice)).toString('hex')}> >>`,
    '<< /Type /Catalog /Pages 3 0 R >>',
    '<< /Type /Pages /Kids [4 0 R] /Count 1 >>',
    '<< /Type /Page /Parent 3 0 R /MediaBox [0 0 595 842] /Contents 5 0 R /Resources << /Font << /F1 6 0 R >> >> >>',
    `<< /Length ${page.length} >>\nstream\n${page}\nendstream`,
    '<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>',
  ];

  let body = '%PDF-1.4\n';
  let index = `xref\n0 ${objects.length + 1}\n0000000000 65535 f \n`;
  for (const [place, object] of objects.entries()) {
    index += `${String(body.length).padStart(10, '0')} 00000 n \n`;
    body += `${place + 1} 0 obj\n${object}\nendobj\n`;
  }
  const trailer = `trailer\n<< /Size ${objects.length + 1} /Info 1 0 R /Root 2 0 R >>\nstartxref\n${body.length}\n%%EOF\n`;
  return Buffer.from(body + index + trailer, 'latin1');
}

/** Undefined for a PDF with no such data. Its child is then refused, and the others go on. */
export function invoiceIn(pdf: Buffer): Invoice | undefined {
  const [, hex = ''] = /\/Invoice <([\da-f]+)>/.exec(pdf.toString('latin1')) ?? [];
  try {
    return Invoice.parse(JSON.parse(Buffer.from(hex, 'hex').toString()));
  } catch {
    return undefined;
  }
}
