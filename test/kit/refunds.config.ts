import { defineTool, outcome, z } from 'countersign';

const answered = new Set<string>();

const refund = (name, send) =>
  defineTool({
    name,
    description: 'Refund a charge.',
    effect: 'destructive',
    input: z.object({ url: z.url() }),
    businessKey: ({ url }) => url,
    recovery: { resendWithin: '24h' },
    run: async ({ url }, { idempotencyKey }) => {
      await send(url, idempotencyKey);
      return outcome.ok();
    },
  });

export default {
  agents: [],
  tools: [
    refund('honest', (url, key) => fetch(url, { headers: { 'idempotency-key': key } })),
    // This tool remembers its keys in memory, which holds until the process dies.
    refund('forgetful', async (url, key) => answered.has(key) || (answered.add(key) && fetch(url))),
  ],
};
