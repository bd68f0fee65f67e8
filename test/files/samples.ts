import { randomUUID } from 'node:crypto';

/** Each is unlike any other. */
export const pdf = (name = 'invoice.pdf', { pages = 1, padding = 0 } = {}) => ({
  name,
  type: 'application/pdf',
  data: Buffer.from(`%PDF-1.7\n%${randomUUID()}\n${'<< /Type /Page >>\n'.repeat(pages)}${' '.repeat(padding)}%%EOF\n`),
});

export const png = (name = 'scan.png') => ({
  name,
  type: 'image/png',
  data: Buffer.from(`\x89PNG\r\n\x1a\n\0${randomUUID()}`, 'latin1'),
});
