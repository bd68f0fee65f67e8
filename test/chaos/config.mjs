import { scriptedModel } from 'countersign/testing';
import { callOf } from './terms.mjs';
import { toolsOf } from './tools.mjs';

const MOST_STEPS = 12;

/** Makes its planned calls whatever it is told, then asks for its invoice until that is paid or rejected. */
const modelOf = (version) =>
  scriptedModel(({ input: { owes, tool, calls }, step, results }) => {
    const over = results.some(
      ({ args, status }) => args.invoice === owes.invoice && ['ok', 'conflict', 'rejected'].includes(status),
    );
    const next = calls[step - 1] ?? (over || step > MOST_STEPS ? undefined : [owes]);
    return next?.map((call) => callOf(version, tool, call)) ?? 'Done.';
  });

export default function configure({ bankUrl, eventsUrl, approvers, version }) {
  const { recall, ...payers } = toolsOf({ bankUrl, version });
  const agents = Object.entries(payers).map(([name, tool]) => ({
    ...{ name, instructions: 'Pay.', model: modelOf(version), tools: [tool.name], maxRepeats: 20 },
    verify: ({ input }) => (input.fails ? 'The goods never came.' : undefined),
    onFailure: 'undo',
  }));
  return {
    tools: [...Object.values(payers), recall],
    agents,
    approvers,
    // Never reached, but every claim takes its lock.
    limits: [{ currency: 'EUR', max: '1000000000.00', per: '24h' }],
    stalledAfter: '15s',
    async notify(event, { signal }) {
      await fetch(eventsUrl, { method: 'POST', body: JSON.stringify(event), signal });
    },
  };
}
