import { defineAgent } from 'countersign';
import { fastForward, scriptedModel, testApprover } from 'countersign/testing';
import Stripe from 'stripe';
import { afterAll, describe, expect, test } from 'vitest';
import { refundCharge, Ticket } from '../../examples/stripe-refunds/refund-charge.js';
import { connect, definite } from '../../examples/stripe-refunds/stripe.js';
import { eventually, sharedStack } from '../support/stack.js';
import { API_KEY, startStripe } from './stripe-server.js';

const server = await startStripe();
afterAll(() => server.stop());

/** Asks for the amounts in its goal, one a turn, and answers with what it was told. */
const model = scriptedModel(({ goal, results }) => {
  const amount = JSON.parse(goal)[results.length];
  return amount ? { tool: 'refund_charge', args: { amount } } : JSON.stringify(results);
});

const { stack, client, start, requestOf } = await sharedStack();
const lead = testApprover({ roles: ['support-lead', 'operator'] });
const stripe = connect(API_KEY, server.address);
await stack.startWorker({
  tools: [refundCharge(stripe)],
  agents: [defineAgent({ name: 'refunds', instructions: 'Refund.', model, input: Ticket })],
  approvers: [lead.entry],
});

const open = (chargeId, amounts, ticketId = 'T-1') =>
  start('refunds', {
    goal: JSON.stringify(amounts),
    input: { ticketId, chargeId },
    caller: { scopes: ['refunds:write'] },
  });

async function signed(charge, amounts, ticketId?) {
  const task = await open(charge.id, amounts, ticketId);
  await client.decide({ request: await requestOf(task), verdict: 'approve', key: lead.key });
  return task;
}

const statusesOf = async (task) => (await client.result(task)).effects.map(({ status }) => status);
const refunded = (charge) => charge.refunds.map(({ amount }) => amount);

describe.concurrent('a refund', () => {
  test.each([
    [['hang up before'], 2],
    [['hang up after'], 1],
    [['500 after'], 1],
    [['rate limit'], 2],
    [['hang up before', 'rate limit'], 3],
  ])('is made once through %j', async (faults, requests) => {
    const charge = server.charge('acme', faults);
    const { effects } = await client.result(await signed(charge, [1250]));
    expect(effects).toMatchObject([{ status: 'applied', amount: { value: '12.50', currency: 'EUR' } }]);
    expect(refunded(charge)).toEqual([1250]);
    expect(charge.keys).toEqual(Array(requests).fill(effects[0].key));
  });

  test('that is still running answers 409, which is no failure', async () => {
    const charge = server.charge('acme', ['hang up during']);
    const task = await signed(charge, [1250]);
    await eventually(() => charge.keys.length > 1);
    charge.finish();
    expect(await statusesOf(task)).toEqual(['applied']);
    expect(refunded(charge)).toEqual([1250]);
  });

  test('that met a stored 500 stays unknown, and never gets a new key', async () => {
    const charge = server.charge('acme', ['500 before']);
    const task = await signed(charge, [1250]);
    await eventually(() => charge.keys.length > 2);
    const { status, effects } = await client.status(task);
    expect(['running', 'waiting']).toContain(status);
    expect(['unknown', 'in_flight']).toContain(effects[0].status);
    expect(new Set(charge.keys).size).toBe(1);

    const metadata = { countersign_key: charge.keys[0] };
    charge.refunds.push({ id: 're_late', amount: 1250, status: 'succeeded', metadata });
    expect(await statusesOf(task)).toEqual(['applied']);
  });

  test('with a refused key asks an operator, without quoting the key', async () => {
    const task = await signed(server.charge('acme', ['revoked key']), [1250]);
    const request = await eventually(async () => {
      const request = await requestOf(task);
      return request.kind === 'auth_error' && request;
    });
    expect(JSON.stringify(request)).not.toContain(API_KEY);
  });

  test('is made for each ticket on a charge, until the charge is used up', async () => {
    const charge = server.charge('acme');
    const both = await Promise.all([signed(charge, [4000], 'T-1'), signed(charge, [4000], 'T-2')]);
    expect(await Promise.all(both.map(statusesOf))).toEqual([['applied'], ['applied']]);
    expect((await client.result(await signed(charge, [4000], 'T-3'))).output).toContain('Only 2000 is left');
    expect(refunded(charge)).toEqual([4000, 4000]);
  });

  test('is not made again when the model asks again', async () => {
    const charge = server.charge('acme');
    expect(await statusesOf(await signed(charge, [1000, 1000, 1001]))).toEqual(['applied', 'replayed', 'conflict']);
    expect(refunded(charge)).toEqual([1000]);
  });

  test.each([
    ['a charge of another tenant', server.charge('globex').id, 100, 'No such charge'],
    ['no charge', 'ch_none', 100, 'No such charge'],
    ['more than was charged', server.charge('acme').id, 10_001, 'Only 10000 was charged'],
  ])('of %s is refused before anyone is asked', async (_, chargeId, amount, cause) => {
    expect((await client.result(await open(chargeId, [amount]))).output).toContain(cause);
  });
});

test('a refund is followed from pending to succeeded to failed, and its ticket can then be refunded again', async () => {
  const charge = Object.assign(server.charge('acme'), { refundStatus: 'pending' });
  const task = await signed(charge, [1250]);
  expect((await client.result(task)).effects).toMatchObject([{ status: 'applied', settlement: 'pending' }]);
  async function after(days, change) {
    Object.assign(charge.refunds[0], change);
    await fastForward(stack, days);
    return (await client.status(task)).effects;
  }
  expect(await after('2d', { status: 'succeeded' })).toMatchObject([{ status: 'applied', settlement: 'settled' }]);
  expect(await after('28d', { status: 'failed', failure_reason: 'expired_or_canceled_card' })).toMatchObject([
    { status: 'released', settlement: 'returned' },
  ]);
  const again = await requestOf(await open(charge.id, [1250]));
  expect(again.warnings).toEqual([expect.stringMatching(/came back.*expired_or_canceled_card/)]);
});

test('a key that was used with other parameters is no definite failure', async () => {
  const { id: charge } = server.charge('acme');
  const refund = (amount) => stripe.refunds.create({ charge, amount }, { idempotencyKey: 'used' });
  await refund(100);
  await expect(refund(200).catch(definite)).rejects.toBeInstanceOf(Stripe.errors.StripeIdempotencyError);
});

test("the SDK's default HTTP client hides a refund behind a 429, and the recipe's does not", async () => {
  const errorFrom = (sdk) => {
    const { id } = server.charge('acme', ['hang up after', 'rate limit']);
    return sdk.refunds.create({ charge: id, amount: 100 }).catch(({ type }) => type);
  };
  expect(await errorFrom(new Stripe(API_KEY, { ...server.address, maxNetworkRetries: 0 }))).toBe(
    'StripeRateLimitError',
  );
  expect(await errorFrom(stripe)).toBe('StripeConnectionError');
});

describe("the recipe's handlers", () => {
  const { run, recovery, settlement } = refundCharge(stripe);
  const contextOf = ({ id }) => ({ preview: { chargeId: id }, idempotencyKey: `key-${id}` });
  const [send, lookUp, check] = [run, recovery.lookup, settlement.check].map(
    (handler) => (charge) =>
      handler({ amount: 100 }, contextOf(charge)).then(
        ({ status }) => status,
        () => 'unknown',
      ),
  );

  test.each([
    ['succeeded', 'ok', 'ok', 'ok'],
    ['pending', 'accepted', 'ok', 'pending'],
    ['requires_action', 'accepted', 'ok', 'pending'],
    ['failed', 'failed', 'pending', 'returned'],
    ['canceled', 'failed', 'pending', 'returned'],
    [null, 'unknown', 'pending', 'unknown'],
  ])('read a refund with the status %s as %s, its lookup as %s and its check as %s', async (refundStatus, ...read) => {
    const charge = Object.assign(server.charge('acme'), { refundStatus });
    expect([await send(charge), await lookUp(charge), await check(charge)]).toEqual(read);
  });

  test('do not trust a replayed answer about a refund that has failed since', async () => {
    const charge = server.charge('acme', ['hang up after']);
    expect(await send(charge)).toBe('unknown');
    charge.refunds[0].status = 'failed';
    expect(await send(charge)).toBe('failed');
  });

  test('keep a refund in doubt while Stripe holds it for approval', async () => {
    expect(await send(server.charge('acme', ['held for approval']))).toBe('unknown');
  });

  test.each([
    [403, { code: 'action_blocked' }, 'failed'],
    [403, {}, 'auth_error'],
    [429, { code: 'lock_timeout' }, 'rate_limited'],
    [400, { code: 'rate_limit' }, 'rate_limited'],
    [400, { headers: { 'stripe-should-retry': 'true' } }, 'unknown'],
    [400, { code: 'charge_disputed' }, 'failed'],
  ])('read a %i with %j as %s', async (statusCode, fields, expected) => {
    const error = Stripe.errors.StripeError.generate({ statusCode, type: 'invalid_request_error', ...fields });
    expect(
      await Promise.reject(error)
        .catch(definite)
        .then(
          ({ status }) => status,
          () => 'unknown',
        ),
    ).toBe(expected);
  });
});
