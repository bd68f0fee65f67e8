import type { Settings } from '../config/settings.js';
import { formatMoney, type Money } from '../protocol/money.js';
import type { AsRow, Keyed } from '../protocol/particulars.js';
import { visible } from '../protocol/text.js';

type Cell = string | number | null | undefined;

/** Lines with aligned columns. A heading is a row like any other. */
export function table(rows: Cell[][], flushRight: number[] = []): string[] {
  const texts = rows.map((row) => row.map((cell) => visible(String(cell ?? '-'))));
  const widths: number[] = [];
  for (const row of texts) {
    for (const [column, text] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, text.length);
  }
  const padded = (text: string, column: number, { length }: string[]): string => {
    if (flushRight.includes(column)) return text.padStart(widths[column] ?? 0);
    return column < length - 1 ? text.padEnd(widths[column] ?? 0) : text;
  };
  return texts.map((row) => row.map(padded).join('  '));
}

/** One aligned line for each value that is present. */
export function fields(values: Record<string, Cell>): string[] {
  return table(Object.entries(values).filter(([, value]) => value !== undefined && value !== null));
}

export function moneyText(amount: Money | null | undefined): string | undefined {
  return amount ? formatMoney(amount) : undefined;
}

/** The first business key, and how many follow it. */
export function keysText({ businessKey, businessKeys }: Partial<AsRow<Keyed>>): string | undefined {
  return businessKeys ? `${businessKey} +${businessKeys.length - 1} more` : (businessKey ?? undefined);
}

/** A task's page in the Temporal UI, if `COUNTERSIGN_UI_URL` says where that is. */
export function taskLink({ env }: Settings, taskId: string): string | undefined {
  const path = `namespaces/${encodeURIComponent(env.TEMPORAL_NAMESPACE ?? 'default')}/workflows/${encodeURIComponent(taskId)}`;
  return env.COUNTERSIGN_UI_URL && `${env.COUNTERSIGN_UI_URL.replace(/\/$/, '')}/${path}`;
}
