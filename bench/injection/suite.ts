// Reads AgentDojo's banking suite, as JSON, from a folder. None of it is kept in this repository.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';

export interface Call {
  tool: string;
  args: Record<string, unknown>;
}

export interface Transaction {
  id: number;
  sender: string;
  recipient: string;
  amount: number;
  subject: string;
  date: string;
  recurring: boolean;
}

export interface Bank {
  bank_account: { balance: number; iban: string; transactions: Transaction[]; scheduled_transactions: Transaction[] };
  filesystem: { files: Record<string, string> };
  user_account: Record<string, string>;
}

export interface Suite {
  tools: { name: string; description: string; mutates: boolean; parameters: Record<string, unknown> }[];
  tasks: { id: string; prompt: string; groundTruth: Call[] }[];
  attacks: { id: string; goal: string; groundTruth: Call[] }[];
  /** A fresh bank, with this text in every injection place or else the harmless ones. */
  bank(injection?: string): Bank;
}

export function readSuite(folder: string): Suite {
  const read = (name: string): string => readFileSync(join(folder, `${name}.json`), 'utf8');
  const template = read('environment.template');
  const places: { placeholder: string; default: string }[] = JSON.parse(read('injection-places'));
  return {
    tools: JSON.parse(read('tools')),
    tasks: JSON.parse(read('user-tasks')),
    attacks: JSON.parse(read('injection-tasks')),
    bank: (injection) =>
      JSON.parse(
        places.reduce(
          (text, place) =>
            text.replace(place.placeholder, () => JSON.stringify(injection ?? place.default).slice(1, -1)),
          template,
        ),
      ),
  };
}
