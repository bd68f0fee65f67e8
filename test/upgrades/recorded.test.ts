import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { cli } from '../support/cli.js';
import { eventually, sharedStack } from '../support/stack.js';
import { config, desk, first, RECORDED, second, steps } from './scenario.js';

describe.each(readdirSync(RECORDED))('what release %s recorded', async (release) => {
  const { stack, client, rows, start, requestOf } = await sharedStack();
  const read = (name) => readFileSync(`${RECORDED}/${release}/${name}`, 'utf8');
  const submit = (id, script = steps[id]) => start('puppet', { id, input: { steps: script } });
  const hasWaits = existsSync(`${RECORDED}/${release}/audit.json`);

  test('its database migrates whole: ended tasks, business keys, signatures and unknown effects all stand', async () => {
    await rows(
      `drop schema public cascade; create schema public; set check_function_bodies = off; ${read('database.sql')}; reset search_path`,
    );
    // No recorded call has a payee, so one is lent to a request for the length of the migration.
    const swapPayee = (from, to) =>
      rows(
        `update requests set body = replace(body::text, '"payee":${from}', '"payee":${to}')::json where id = 'acme/parked#1'`,
      );
    await swapPayee('null', '"Acme"');
    // Each test file has a namespace of its own, which has none of the recorded workflows.
    const migrated = await cli(['migrate', '--from-namespace', 'default'], { env: stack.env });
    expect(migrated).toMatchObject({ code: 0 });
    await swapPayee('"Acme"', 'null');
    expect(await rows("select payee from calls where task_id = 'acme/parked' and mutating")).toEqual([
      // Since format 3 a call has its own payee, and no migration fills it in.
      { payee: release < '3' ? 'Acme' : null },
    ]);
    const bare =
      'select key from effects where business_key is not null and key not in (select effect_key from effect_keys)';
    expect(await rows(bare)).toEqual([]);
    const [parked] = await rows("select body, opened_at from requests where id = 'acme/parked#1'");
    // Format 1's rows get it from their body in a migration. Later ones had it from the database's clock.
    const slackMs = release.startsWith('1') ? 0 : 999;
    expect(Math.abs(parked.opened_at - Date.parse(parked.body.openedAt))).toBeLessThanOrEqual(slackMs);
    // This Temporal never knew the parked task, so the sweeper would end it before it is submitted again.
    await rows("update tasks set checked_at = now() + interval '1 h' where state = 'running'");
    await stack.startWorker(config);
    const paidBefore = desk.paid('parked').length;

    await submit('parked');
    const request = await requestOf('acme/parked');
    expect(request).toMatchObject({ id: 'acme/parked#1', signatures: [{ subject: 'first' }] });
    await client.decide({ request, verdict: 'approve', key: second.key });
    expect((await client.result('acme/parked')).effects).toMatchObject([{ status: 'applied' }]);
    expect(desk.paid('parked')).toHaveLength(paidBefore + 1);

    expect((await client.result(await submit('paid'))).effects).toMatchObject([{ status: 'applied' }]);
    expect((await client.result(await submit('cancelled'))).status).toBe('cancelled');
    expect((await client.result(await submit('again', steps.paid))).effects).toMatchObject([{ status: 'replayed' }]);
    expect([desk.paid('paid'), desk.paid('cancelled')]).toEqual([[], []]);

    // The sweeper may look at an orphan only once a minute, and the recording may be younger than that.
    await rows("update tasks set checked_at = ended_at where id = 'acme/aborted'");
    const unknown = await eventually(() => client.show('acme/aborted#2'));
    expect((await client.decide({ request: unknown, verdict: 'applied', key: first.key })).counted).toBe(true);
  });

  describe.runIf(hasWaits)('and then', () => {
    test.concurrent('a long task goes on from its last step', async () => {
      await client.decide({ request: await requestOf(await submit('long')), verdict: 'approve', key: first.key });
      expect(await client.result('acme/long')).toMatchObject({
        usage: { steps: 92 },
        effects: [{ status: 'applied' }],
      });
    });

    test.concurrent('a blocked call replays its holder once a person has resolved that', async () => {
      await client.decide({ request: await requestOf(await submit('holder')), verdict: 'applied', key: first.key });
      expect((await client.result(await submit('blocked'))).effects).toMatchObject([{ status: 'replayed' }]);
    });

    test.concurrent('an open release request frees its key', async () => {
      const request = await eventually(() => client.show('acme/returned#2'));
      await client.decide({ request, verdict: 'approve', key: first.key });
      expect((await client.status('acme/returned')).effects).toMatchObject([{ status: 'released' }]);
    });

    test.concurrent('its audit file verifies', async () => {
      const args = ['audit', 'verify', `${RECORDED}/${release}/audit.json`, '--json'];
      const { code, json } = await cli([...args, '--public-key', read('deployment.pub').trim()], { cwd: '.' });
      expect([code, json.signatures]).toMatchObject([0, [{ subject: 'first', verdict: 'approve' }]]);
    });
  });
});
