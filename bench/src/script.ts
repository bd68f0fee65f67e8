// The model's decisions, from the conversation alone.
import { PAY } from './job.js';

export interface ChatRequest {
  messages: { role: string; content: unknown; tool_calls?: { function: { name: string; arguments: string } }[] }[];
  tools?: { function: { name: string } }[];
}

export interface Call {
  name: string;
  args: object;
}

export function invoiceIn({ messages }: ChatRequest): string {
  return /INV-\d+/.exec(JSON.stringify(messages.find(({ role }) => role === 'user')?.content))?.[0] ?? '';
}

/** No calls means the answer. A tool that is not on offer is searched for, which costs a turn. */
export function nextCalls(request: ChatRequest, { pages, payments }: { pages: number; payments: number }): Call[] {
  const made = request.messages.flatMap(({ tool_calls = [] }) => tool_calls.map((call) => call.function));
  const offered = (request.tools ?? []).map((tool) => tool.function.name);
  if (offered.includes('read_page')) {
    const { page } = JSON.parse(made.at(-1)?.arguments ?? '{"page":0}');
    return page < pages ? [{ name: 'read_page', args: { page: page + 1 } }] : [];
  }

  const invoiceId = invoiceIn(request);
  const reads = [
    { name: 'get_invoice', args: { invoiceId } },
    { name: 'get_vendor', args: { invoiceId } },
    { name: 'get_balance', args: { account: 'operating' } },
  ].filter((call) => !made.some(({ name }) => name === call.name));
  const paid = made.filter(({ name }) => name.startsWith(PAY)).length >= payments;
  const payment = { name: offered.find((name) => name.startsWith(PAY)) ?? PAY, args: { invoiceId, amount: '1250.00' } };

  const wanted = reads.length > 0 || paid ? reads : [payment];
  const missing = wanted.filter(({ name }) => !offered.includes(name));
  if (missing.length === 0) return wanted;
  return [{ name: 'find_tools', args: { query: wanted.map(({ name }) => name.replace('_', ' ')).join(', ') } }];
}
