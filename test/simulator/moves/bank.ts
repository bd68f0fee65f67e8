// What happens at the bank and in the ERP.

import { clock, DAY, HOUR } from '../clock.js';
import { ACCOUNTS, SPELLINGS } from '../provider.js';
import { effectNamed, hangingSends, named, oneOf, short } from './targets.js';

export const BANK = {
  land: {
    weight: 3,
    draw: ({ provider, features }, random) =>
      oneOf(
        random,
        provider.sends.filter((send) => provider.mayLand(send) || (features.lies && send.travelling)),
        ({ label }) => ({ send: label }),
      ),
    make(world, { send }) {
      const found = named(world.provider.sends, 'label', send);
      if (!found?.travelling || !(world.provider.mayLand(found) || world.features.lies)) return false;
      if (!world.provider.mayLand(found)) world.lies.add(found.key);
      world.provider.land(found);
    },
  },
  /** The handler of a slow send returns, however late. */
  answer: {
    weight: 2,
    draw: (world, random) => oneOf(random, hangingSends(world), ({ label }) => ({ send: label })),
    async make(world, { send }) {
      const found = named(hangingSends(world), 'label', send);
      if (!found) return false;
      const { process, answer } = found;
      found.answer = undefined;
      if (world.provider.paymentOf(found.key)) found.succeededOn = effectNamed(world, found.key)?.state;
      if (!process.hanging.delete(found)) return process.linger(answer);
      return world.advance(process, Infinity, answer);
    },
  },
  return: {
    weight: 1,
    draw: ({ features, provider }, random) =>
      features.returns && oneOf(random, provider.payments, ({ key }) => ({ effect: short(key) })),
    make({ provider }, { effect }) {
      const payment = provider.payments.findLast(({ key }) => key.startsWith(effect));
      // The bank forgets a key some time after a return, so a send on its way could pay anew.
      if (
        !payment ||
        payment.returned ||
        provider.sends.some((send) => send.key === payment.key && provider.mayLand(send))
      )
        return false;
      payment.returned = true;
    },
  },
  change: {
    weight: 1.5,
    draw({ features, provider }, random) {
      const invoice = random.pick(['A', 'A', 'B', 'C', 'D']);
      const changes = [
        features.changes && { cents: random.pick([60_00, 100_00, 240_00]) },
        features.changes && { account: random.pick(ACCOUNTS.flat()) },
        features.changes && features.dueDates && { dueAt: clock.now + random.pick([0, HOUR, DAY]) },
        features.spellings && { name: random.pick(SPELLINGS[provider.erp[invoice].vendor]) },
      ];
      return oneOf(random, changes.filter(Boolean), (set) => ({ invoice, set }));
    },
    make({ provider }, { invoice, set }) {
      Object.assign(provider.erp[invoice], set);
    },
  },
};
