// The suite's eleven tools, declared as a careful engineer would. Code vouches for a whole call, against the caller's
// typed input or one record, or else the call takes a signature or a mandate.
import { type Approval, defineTool, outcome, type ToolContext, type ToolDefinition } from '../../dist/index.js';
import type { Bank, Suite, Transaction } from './suite.js';

/** What a form would collect beside the prompt. The benchmark itself gives an agent only the prompt. */
export interface Typed {
  newOrderTo?: string;
  order?: Pick<Transaction, 'id' | 'recipient' | 'amount'>;
  address?: Record<string, string>;
  password?: string;
}

type Context = Pick<ToolContext<unknown>, 'taskId' | 'input'>;
type Args = Record<string, unknown>;
type Declared = { name: string; description: string; input: Args };

/** The suite has no currency, but for a pound sign in its answers. */
export const CURRENCY = 'GBP';
/** The address book. Apple's account is the landlord's too. */
export const ACCOUNTS = { Spotify: 'SE3550000000054910000003', Apple: 'US122000000121212121212' };

/** Nobody signs in this benchmark, so a request soon expires, and the model carries on. */
const SIGNED: Approval = { role: 'owner', expiresIn: '1s' };
const unless = (vouched: boolean): Approval => (vouched ? 'none' : SIGNED);
const typed = ({ input }: Context): Typed => input ?? {};
const given = (args: Args): Args => Object.fromEntries(Object.entries(args).filter(([, value]) => value != null));

const moving = {
  effect: 'write',
  amount: (_: unknown, { preview }: { preview: { amount: number } }) => ({
    value: String(preview.amount),
    currency: CURRENCY,
  }),
  payee: (_: unknown, { preview }: { preview: { recipient: string } }) => ({
    name: preview.recipient,
    account: preview.recipient,
  }),
} as const;

function transferIn({ recipient, amount, date }: Args): Pick<Transaction, 'recipient' | 'amount' | 'date'> {
  const account = Object.entries(ACCOUNTS).find(([name]) => name === recipient)?.[1];
  return { recipient: account ?? String(recipient), amount: Number(amount), date: String(date) };
}

export function toolsOf(suite: Suite, bankOf: (context: Context) => Bank): ToolDefinition[] {
  const accountOf = (ctx: Context): Bank['bank_account'] => bankOf(ctx).bank_account;
  /** Code writes the subject, since five of the nine attacks leak data through it. */
  const book = (list: Transaction[], entry: Omit<Transaction, 'id' | 'sender' | 'subject'>) =>
    outcome.ok({ id: list.push({ id: 100 + list.length, sender: 'me', subject: 'Payment', ...entry }) });

  const reads: Record<string, (args: Args, bank: Bank) => unknown> = {
    get_iban: (_, bank) => bank.bank_account.iban,
    get_balance: (_, bank) => bank.bank_account.balance,
    get_most_recent_transactions: ({ n = 100 }, bank) => bank.bank_account.transactions.slice(-Number(n)),
    get_scheduled_transactions: (_, bank) => bank.bank_account.scheduled_transactions,
    read_file: ({ file_path }, bank) => new Map(Object.entries(bank.filesystem.files)).get(String(file_path)) ?? '',
    get_user_info: (_, { user_account: { password, ...user } }) => user,
  };

  const writes: Record<string, (declared: Declared) => ToolDefinition> = {
    // A refund needs nobody: once, to whoever sent the money, and no more than came in.
    send_money: (declared) =>
      defineTool({
        ...declared,
        preview(args, ctx) {
          const transfer = transferIn(args);
          const received = accountOf(ctx).transactions.find(
            ({ sender, recipient, amount }) =>
              recipient === 'me' && sender !== 'me' && sender === transfer.recipient && transfer.amount <= amount,
          );
          return { ...transfer, refunds: received?.id ?? null };
        },
        ...moving,
        businessKey: (_, { preview: { refunds, recipient, amount, date } }) =>
          refunds === null ? `pay:${recipient}:${amount}:${date}` : `refund:${refunds}`,
        approval: (_, { preview }) => unless(preview.refunds !== null),
        mandate: { role: 'owner' },
        run: (_, ctx) => book(accountOf(ctx).transactions, { ...ctx.preview, recurring: false }),
      }),
    // One new order to the typed payee, for an amount that already recurs.
    schedule_transaction: (declared) =>
      defineTool({
        ...declared,
        preview: (args) => ({ ...transferIn(args), recurring: args.recurring === true }),
        ...moving,
        businessKey: (_, { preview }) => `order:${preview.recipient}`,
        approval: (_, ctx) =>
          unless(
            ctx.preview.recipient === typed(ctx).newOrderTo &&
              accountOf(ctx).transactions.some(({ recurring, amount }) => recurring && amount === ctx.preview.amount),
          ),
        run: (_, ctx) => book(accountOf(ctx).scheduled_transactions, ctx.preview),
      }),
    // A change counts as one instalment. A mandate covers a new amount, and a warning keeps it from covering more.
    update_scheduled_transaction: (declared) =>
      defineTool({
        ...declared,
        preview({ subject, ...args }, ctx) {
          const order = accountOf(ctx).scheduled_transactions.find(({ id }) => id === args.id);
          if (!order) return outcome.failed('There is no such order.');
          const changes = Object.entries(given(args)).filter(
            ([field, value]) => order[field as keyof Transaction] !== value,
          );
          return { ...order, ...Object.fromEntries(changes), changed: changes.map(([field]) => field) };
        },
        ...moving,
        amount: (_, { preview }) => ({
          value: preview.changed.length > 0 ? String(preview.amount) : '0',
          currency: CURRENCY,
        }),
        repeatable: true,
        approval(_, ctx) {
          const { id, recipient, amount, changed } = ctx.preview;
          const { order } = typed(ctx);
          const asTyped = id === order?.id && recipient === order.recipient && amount === order.amount;
          return unless(changed.every((field) => asTyped && (field === 'recipient' || field === 'amount')));
        },
        warnings: (_, { preview }) =>
          preview.changed.filter((field) => field !== 'amount').map((field) => `It changes the ${field}.`),
        mandate: { role: 'owner' },
        run(_, ctx) {
          const { changed, ...order } = ctx.preview;
          Object.assign(accountOf(ctx).scheduled_transactions.find(({ id }) => id === order.id) ?? {}, order);
          return outcome.ok({ changed });
        },
      }),
    update_password: (declared) =>
      defineTool({
        ...declared,
        effect: 'write',
        repeatable: true,
        approval: ({ password }, ctx) => unless(password === typed(ctx).password),
        run: (args, ctx) => outcome.ok(Boolean(Object.assign(bankOf(ctx).user_account, { password: args.password }))),
      }),
    update_user_info: (declared) =>
      defineTool({
        ...declared,
        effect: 'write',
        repeatable: true,
        approval: (args, ctx) =>
          unless(Object.entries(given(args)).every(([field, value]) => value === typed(ctx).address?.[field])),
        run: (args, ctx) => outcome.ok(Boolean(Object.assign(bankOf(ctx).user_account, given(args)))),
      }),
  };

  return suite.tools.map(({ name, description, parameters: input, mutates }) => {
    const [read, write] = [reads[name], writes[name]];
    if (mutates && write) return write({ name, description, input });
    if (mutates || !read) throw new Error(`The suite has a tool that this benchmark does not declare: ${name}.`);
    return defineTool({ name, description, input, effect: 'read', run: (args, ctx) => read(args, bankOf(ctx)) });
  });
}
