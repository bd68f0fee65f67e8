// `effects --csv`

import { stringify } from 'csv-stringify/sync';
import { type Item, pagesOf } from '../client/calls.js';
import { keysOf } from '../protocol/particulars.js';
import { describePeriod, type Period } from '../protocol/report.js';
import { visible } from '../protocol/text.js';
import type { Input } from '../service/table.js';
import { note } from './output.js';
import { withService } from './service.js';

/** Where a formula could start. A spreadsheet that splits at semicolons starts a cell after each, quotes or not. */
const FORMULA = /(?<=^|;)(?=[\s"]*[=+\-@＝＋－＠])/g;
/** What a spreadsheet would turn into a number or a date, such as `0012` or `26-1-12`. */
const NUMBER = /^(?=[\s(.]*\d[\d\s.,:/%()-]*(?:e[+-]?\d+)?$)/i;

/** Text from users, models and tools. An apostrophe keeps it text. */
export const asCell = (text: string | null): string =>
  visible(text ?? '')
    .replace(FORMULA, "'")
    .replace(NUMBER, "'");

const COLUMNS: Record<string, (effect: Item<'listEffects'>) => string | null | undefined> = {
  key: ({ key }) => key,
  sent_at: ({ sentAt }) => sentAt,
  tenant: ({ tenant }) => asCell(tenant),
  tool: ({ tool }) => asCell(tool),
  business_key: ({ businessKey }) => asCell(businessKey),
  payee: ({ payee }) => asCell(payee),
  amount: ({ amount }) => amount?.value,
  currency: ({ amount }) => amount?.currency,
  reference: ({ reference }) => reference,
  state: ({ status }) => status,
  contradicted: ({ contradicted }) => String(contradicted),
  settlement: ({ settlement }) => settlement,
  settlement_at: ({ settlementAt }) => settlementAt,
  released_at: ({ releasedAt }) => releasedAt,
  undoes: ({ undoes }) => undoes,
  requester: ({ people }) => asCell(people?.requester ?? null),
  signers: ({ people }) => asCell(people?.signers.join('; ') ?? null),
  requested_at: ({ people }) => people?.requestedAt,
  approved_at: ({ people }) => people?.approvedAt,
  task: ({ taskId }) => asCell(taskId),
  business_keys: (effect) => asCell(JSON.stringify(keysOf(effect))),
  account: ({ account }) => asCell(account ?? null),
  batch: ({ people }) => asCell(people?.batch ?? null),
  mandate: ({ mandate }) => asCell(mandate),
};

/** Resolves once the reader has taken the text, so that a slow reader holds the query back. */
const write = (text: string): Promise<void> =>
  new Promise((resolve, reject) => process.stdout.write(text, (error) => (error ? reject(error) : resolve())));

export async function printReport(filter: Input<'listEffects'>, period: Period, limit: number): Promise<void> {
  const cells = Object.values(COLUMNS);
  let count = 0;
  try {
    await withService(async (service) => {
      for await (const page of pagesOf(service, 'listEffects', { ...filter, report: 'true' }, limit)) {
        // Without a byte order mark, Excel misreads every accent.
        if (count === 0) await write(stringify([Object.keys(COLUMNS)], { bom: true }));
        count += page.length;
        await write(
          stringify(
            page.map((effect) => cells.map((cell) => cell(effect))),
            { quoted_match: ';' },
          ),
        );
      }
    });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EPIPE') return;
    throw error;
  }
  note(
    `Effects: ${count}, ${describePeriod(period)}.${count === limit ? ' --limit may have left later ones out.' : ''}`,
  );
}
