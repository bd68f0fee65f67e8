// `effects --csv`
import { stringify } from 'csv-stringify/sync';
import { keysOf } from '../protocol/particulars.js';
import { describePeriod } from '../protocol/report.js';
import { visible } from '../protocol/text.js';
import { type EffectFilter, type ReportedEffect, reportEffects } from '../store/effect-list.js';
import { withDatabase } from './database.js';
import { note } from './output.js';

/** Where a formula could start. A spreadsheet that splits at semicolons starts a cell after each, quotes or not. */
const FORMULA = /(?<=^|;)(?=[\s"]*[=+\-@＝＋－＠])/g;
/** What a spreadsheet would turn into a number or a date, such as `0012` or `26-1-12`. */
const NUMBER = /^(?=[\s(.]*\d[\d\s.,:/%()-]*(?:e[+-]?\d+)?$)/i;

/** Text from users, models and tools. An apostrophe keeps it text. */
export const asCell = (text: string | null): string =>
  visible(text ?? '')
    .replace(FORMULA, "'")
    .replace(NUMBER, "'");

const COLUMNS: Record<string, (effect: ReportedEffect) => string | null | undefined> = {
  key: ({ key }) => key,
  sent_at: ({ sentAt }) => sentAt.toISOString(),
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
  settlement_at: ({ settlementAt }) => settlementAt?.toISOString(),
  released_at: ({ releasedAt }) => releasedAt?.toISOString(),
  undoes: ({ undoes }) => undoes,
  requester: ({ requester }) => asCell(requester),
  signers: ({ signers }) => asCell(signers.join('; ')),
  requested_at: ({ requestedAt }) => requestedAt.toISOString(),
  approved_at: ({ approvedAt }) => approvedAt?.toISOString(),
  task: ({ taskId }) => asCell(taskId),
  business_keys: (effect) => asCell(JSON.stringify(keysOf(effect))),
  account: ({ account }) => asCell(account ?? null),
};

/** Resolves once the reader has taken it, so that a slow one holds the query back. */
const write = (text: string): Promise<void> =>
  new Promise((resolve, reject) => process.stdout.write(text, (error) => (error ? reject(error) : resolve())));

export async function printReport(filter: EffectFilter): Promise<void> {
  const cells = Object.values(COLUMNS);
  let count = 0;
  try {
    await withDatabase(async (database) => {
      // Without a byte order mark, Excel misreads every accent.
      await write(stringify([Object.keys(COLUMNS)], { bom: true }));
      await reportEffects(database, filter, (page) => {
        count += page.length;
        return write(
          stringify(
            page.map((effect) => cells.map((cell) => cell(effect))),
            { quoted_match: ';' },
          ),
        );
      });
    });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EPIPE') return;
    throw error;
  }
  note(
    `Effects: ${count}, ${describePeriod(filter)}.${count === filter.limit ? ' --limit may have left later ones out.' : ''}`,
  );
}
