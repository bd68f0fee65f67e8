import { createHash } from 'node:crypto';

export const keyOf = (name) => createHash('sha256').update(name).digest('hex');
export const ref = (name) => keyOf(name).slice(0, 32);

export const transaction = (reference, amount, more = '') =>
  `<TxDtls><Refs><EndToEndId>${reference}</EndToEndId></Refs>${amount ? `<Amt Ccy="EUR">${amount}</Amt>` : ''}${more}</TxDtls>`;

export const entry = (amount, details, { direction = 'DBIT', status = 'BOOK', more = '' } = {}) =>
  `<Ntry><Amt Ccy="EUR">${amount}</Amt><CdtDbtInd>${direction}</CdtDbtInd>${more}<Sts><Cd>${status}</Cd></Sts>
  <NtryDtls>${details}</NtryDtls></Ntry>`;

const MARCH = '<FrToDt><FrDtTm>2026-03-01T00:00:00Z</FrDtTm><ToDtTm>2026-03-31T23:59:59Z</ToDtTm></FrToDt>';

export const camt = (entries, period = MARCH) => `<?xml version="1.0" encoding="UTF-8"?>
<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.08"><BkToCstmrStmt><Stmt><Id>3</Id>${period}
${entries.join('\n')}
</Stmt></BkToCstmrStmt></Document>`;
