/** What `init` writes. A test runs it and checks its types. */
export const FIRST_CONFIG = `import { defineAgent, defineConfig, defineTool, openAICompatible, outcome, z } from 'countersign';
import { scriptedModel } from 'countersign/testing';

// Sample data, in place of your system of record.
const invoices = [
  { id: 'INV-1001', vendor: 'Paper supplier', total: '1250.00', currency: 'EUR' },
  { id: 'INV-1002', vendor: 'Freight carrier', total: '318.40', currency: 'EUR' },
];

const listInvoices = defineTool({
  name: 'list_invoices',
  description: 'List the supplier invoices.',
  effect: 'read',
  input: z.object({}),
  run: () => invoices,
});

const payInvoice = defineTool({
  name: 'pay_invoice',
  description: 'Pay a supplier invoice.',
  // A destructive tool runs only once an approver has signed.
  effect: 'destructive',
  scopes: ['payments:write'],
  input: z.object({ invoiceId: z.string() }),
  // The approver signs facts from your records, and not the model's word.
  preview: ({ invoiceId }) => invoices.find(({ id }) => id === invoiceId) ?? outcome.failed('There is no such invoice.'),
  // One payment for each key, however often a task or a model asks.
  businessKey: (_args, { preview }) => \`pay:\${preview.id}\`,
  amount: (_args, { preview }) => ({ value: preview.total, currency: preview.currency }),
  payee: (_args, { preview }) => preview.vendor,
  // No money moves. Call your bank here, and give it the idempotency key.
  run: (_args, { idempotencyKey }) => outcome.ok({ reference: idempotencyKey.slice(0, 12) }),
});

// A stand-in, and not a language model: it pays the invoice in "Pay INV-1001", and otherwise lists the invoices.
const standIn = scriptedModel(({ goal, results: [result] }) => {
  if (result) {
    const detail = result.message ?? JSON.stringify(result.data);
    return \`[stand-in model] \${result.tool}: \${result.replayed ? 'already done' : result.status}. \${detail}\`;
  }
  const invoiceId = /\\bpay\\b.{0,40}?\\b(INV-\\d+)/i.exec(goal)?.[1]?.toUpperCase();
  return invoiceId ? { tool: 'pay_invoice', args: { invoiceId } } : { tool: 'list_invoices' };
});

// For a real model, point these at any server that speaks OpenAI's API. A model object of the AI SDK works too.
const { COUNTERSIGN_MODEL_URL: baseURL = '', COUNTERSIGN_MODEL: model = '', COUNTERSIGN_MODEL_KEY: apiKey } = process.env;

export default defineConfig({
  tools: [listInvoices, payInvoice],
  agents: [
    defineAgent({
      name: 'assistant',
      instructions: 'You help with supplier invoices. Pay one only when you are asked to.',
      model: baseURL || model ? openAICompatible({ baseURL, model, apiKey }) : standIn,
    }),
  ],
  // \`countersign dev\` supplies these two. \`countersign worker\` needs your own:
  // identity: { issuer: 'https://login.example.com/', audience: 'countersign', jwksUrl: 'https://login.example.com/jwks' },
  // approvers: [], // \`countersign keys new\` prints an entry
});
`;
