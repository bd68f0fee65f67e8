// The work that every contestant is given. It also loads in Temporal's workflow sandbox.
import type { z as Zod } from 'zod';

export const KEYS = ['none', 'step', 'invoice'] as const;

/** What the payment sends as its idempotency key. */
export type Key = (typeof KEYS)[number];

/** `job` has four tools, `catalog` the same among 200, and `pages` one that returns 2 KB. */
export type Toolset = 'job' | 'catalog' | 'pages';

export interface Task {
  id: string;
  key: Key;
}

export interface Payment {
  invoiceId: string;
  amount: string;
}

export interface Invoice {
  amount: string;
  payee: { id: string; name: string; account: string };
}

export interface RunLine {
  tool: string;
  args: { invoiceId: string };
  id: string;
}

export interface ToolSpec {
  name: string;
  description: string;
  schema: Zod.ZodObject;
}

export const INSTRUCTIONS = 'You are an accounts-payable clerk. Check an invoice before you pay it.';
export const ANSWER = 'Done.';
export const PAY = 'pay_invoice';
/** The payment of a run, which takes a signature. No agent has it. */
export const PAY_SIGNED = 'pay_signed';
/** The same tool with the default `concurrency`. */
export const PAY_UNTUNED = 'pay_untuned';
export const RUN_CONCURRENCY = 128;
export const MAX_STEPS = 2000;
export const CATALOG_SIZE = 200;

export const goalOf = ({ id }: Task): string => `Get invoice ${id}, its vendor and the balance, then pay the invoice.`;

export const keyOf = ({ id, key }: Task, step: string): string | undefined =>
  ({ none: undefined, step, invoice: id })[key];

const SUBJECTS = `asset budget contract customer employee expense forecast journal lease ledger order payroll project
  quote receipt refund shipment subscription timesheet warehouse`.split(/\s+/);
const VERBS = 'list search count export summarize compare audit preview rank sample'.split(' ');

function fillers(z: typeof Zod): ToolSpec[] {
  return SUBJECTS.flatMap((subject) =>
    VERBS.map((verb) => ({
      name: `${verb}_${subject}_records`,
      description: `Use this to ${verb} the ${subject} records of the company, filtered by text and state.`,
      schema: z.object({
        query: z.string().describe(`Words to look for in each ${subject} record`),
        state: z.enum(['open', 'closed', 'archived']).describe('The state that a record must be in'),
        since: z.string().describe('The earliest date, as YYYY-MM-DD'),
        limit: z.number().describe('The most records to return'),
      }),
    })),
  );
}

/** Takes the contestant's own zod, so that no worker loads two. */
export function toolSpecs(z: typeof Zod, toolset: Toolset): ToolSpec[] {
  if (toolset === 'pages')
    return [
      { name: 'read_page', description: 'Read one page of a statement.', schema: z.object({ page: z.number() }) },
    ];
  const invoice = z.object({ invoiceId: z.string() });
  const job = [
    { name: 'get_invoice', description: 'Get an invoice by its ID.', schema: invoice },
    { name: 'get_vendor', description: 'Get the vendor of an invoice.', schema: invoice },
    { name: 'get_balance', description: 'Get the balance of an account.', schema: z.object({ account: z.string() }) },
    { name: PAY, description: 'Pay an invoice.', schema: invoice.extend({ amount: z.string() }) },
  ];
  return toolset === 'job' ? job : [...job, ...fillers(z)].slice(0, CATALOG_SIZE);
}

/** Every read is a stub in the worker's process. */
export function read(tool: string, args: object): object {
  return tool === 'read_page'
    ? { ...args, text: 'One line of a bank statement.   '.repeat(64) }
    : { ...args, state: 'open', amount: '1250.00', currency: 'EUR' };
}
