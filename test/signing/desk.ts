import { spawn } from 'node:child_process';
import { defineAgent, defineTool, outcome, z } from 'countersign';
import { scriptedModel, testApprover } from 'countersign/testing';
import { afterAll } from 'vitest';
import { CLI, cliHere, folderWith, SHORT_LIVED } from '../support/cli.js';
import { eventually, sharedStack } from '../support/stack.js';

export const people = {
  treasury: testApprover({ subject: 'treasury', name: 'Treasury desk', roles: ['treasury', 'operator'] }),
  deputy: testApprover({ subject: 'deputy', roles: ['treasury'] }),
  cfo: testApprover({ subject: 'cfo', name: 'CFO office', roles: ['cfo'] }),
  stranger: testApprover({ subject: 'stranger' }),
};

const invoice = z.object({
  id: z.string(),
  total: z.string().default('1250.00'),
  currency: z.string().default('EUR'),
  payee: z.string().default('Nordwind GmbH'),
  memo: z.string().optional(),
  due: z.string().optional(),
  warning: z.string().optional(),
  large: z.boolean().optional(),
  expiresIn: z.string().optional(),
  bank: z.enum(['silent', 'busy']).optional(),
});

const payInvoice = (paid) =>
  defineTool({
    name: 'pay_invoice',
    description: 'Pay an invoice.',
    effect: 'destructive',
    input: invoice,
    timeout: '2s',
    preview: ({ id, total, currency }) => ({ iban: `DE00${id}`, total, currency }),
    businessKey: ({ id }) => `pay:${id}`,
    amount: ({ total, currency }) => ({ value: total, currency }),
    payee: ({ payee }) => payee,
    approval: ({ large, expiresIn }) => [{ role: 'treasury', expiresIn }, ...(large ? [{ role: 'cfo' }] : [])],
    editable: ['total'],
    notBefore: ({ due }) => (due ? new Date(due) : undefined),
    warnings: ({ warning }) => (warning ? [warning] : []),
    run: ({ id, bank }) => {
      if (bank === 'silent') throw new Error('socket hang up');
      if (bank === 'busy') return outcome.rateLimited({ retryAfter: '1h' });
      paid.push(id);
      return outcome.ok({ transfer: `tr_${id}` });
    },
  });

const askCostCentre = defineTool({
  name: 'ask_cost_centre',
  description: 'Ask for the cost centre of an invoice.',
  effect: 'read',
  input: z.object({ id: z.string() }),
  run: () => outcome.ask({ question: 'Which cost centre?', answer: z.int() }),
});

const model = scriptedModel(({ input, results }) =>
  results.length > 0 ? JSON.stringify(results) : input.map(({ tool = 'pay_invoice', ...args }) => ({ tool, args })),
);

// Node has no pseudo-terminals, so the CLI's pipes are made to say that they are one.
const AS_TERMINAL = `data:text/javascript,for (const stream of [process.stdin, process.stdout, process.stderr])
  Object.assign(stream, { isTTY: true, columns: 80 })`;

function atTerminal(args, { cwd, env }, terminals) {
  const child = spawn(process.execPath, [...SHORT_LIVED, '--import', AS_TERMINAL, CLI, ...args], { cwd, env });
  terminals.add(child);
  const seen = { stdout: '', stderr: '', all: '' };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      seen[name] += text;
      seen.all += text;
    });
  }
  let read = 0;
  return {
    ended: new Promise((resolve) => child.on('close', (code) => resolve({ code, ...seen }))),
    interrupt: () => child.kill('SIGINT'),
    type: (keys) => child.stdin.write(keys),
    /** Waits for the next time that `prompt` shows, does `meanwhile`, and types. */
    async answer(prompt, keys, meanwhile = () => {}) {
      await eventually(() => (prompt.test ? prompt.test(seen.all.slice(read)) : seen.all.includes(prompt, read)));
      await meanwhile();
      read = seen.all.length;
      child.stdin.write(keys);
    },
  };
}

/** A worker that pays the invoices in each task's input, and a folder with the approvers' keys. */
export async function openDesk(config = {}) {
  const shared = await sharedStack();
  const paid = [];
  const terminals = new Set();
  afterAll(() => {
    for (const child of terminals) child.kill();
  });
  await shared.stack.startWorker({
    tools: [payInvoice(paid), askCostCentre],
    agents: [defineAgent({ name: 'payables', instructions: 'Pay.', model })],
    approvers: [people.treasury.entry, people.deputy.entry, people.cfo.entry],
    ...config,
  });
  const cwd = folderWith(Object.fromEntries(Object.entries(people).map(([name, { key }]) => [`${name}.pem`, key])));
  // No config and no deployment key.
  const { TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE, DATABASE_URL } = shared.stack.env;
  const place = (env) => ({ cwd, env: { TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE, DATABASE_URL, ...env } });

  /** Starts a task, and returns its first request once the inbox lists them all. */
  async function ask(invoices, submission = {}) {
    const input = [invoices].flat();
    const { taskId } = await shared.start('payables', { id: input[0].id, input, ...submission });
    const listed = async () => (await shared.client.pending()).filter((request) => request.taskId === taskId);
    await eventually(async () => (await listed()).length === input.length);
    return shared.client.show(`${taskId}#1`);
  }
  const sign = (request, who = 'treasury', choice = {}) =>
    shared.client.decide({ request, key: people[who].key, verdict: 'approve', ...choice });

  return {
    ...shared,
    cwd,
    paid,
    ask,
    sign,
    run: (args, env = {}) => cliHere(args, place(env)),
    atTerminal: (args, env = {}) => atTerminal(args, place(env), terminals),
    /** The open request of a payment that was approved, and that the bank never answered. */
    async lose(id, submission = {}) {
      const request = await ask({ id, bank: 'silent' }, submission);
      await sign(request);
      return eventually(async () => (await shared.client.pending()).find((open) => open.id === `${request.taskId}#2`));
    },
  };
}
