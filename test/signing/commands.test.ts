import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { keyIdOf, readPrivateKey, readPublicKey } from '../../auth/approver-keys.js';
import { digestOf } from '../../protocol/request.js';
import { eventually } from '../support/stack.js';
import { openDesk, people } from './desk.js';

const { ask, atTerminal, client, cwd, lose, paid, rows, run, sign } = await openDesk();
const signed = ['--key', 'treasury.pem', '--yes'];
const decisionsOn = ({ taskId }) => rows('select jws from decisions where task_id = $1', taskId);

describe('reading', () => {
  test('pending lists amount, payee, time and signatures, and filters', async () => {
    const caller = { tenant: 'inbox' };
    await ask({ id: 'small' }, { caller });
    const large = await ask({ id: 'large', total: '90000.00', large: true }, { caller });
    await sign(large);
    await eventually(async () => (await client.pending({ tenant: 'inbox' }))[1].signatures.length > 0);

    const [forCfo, text, none] = await Promise.all([
      run(['pending', '--tenant', 'inbox', '--role', 'cfo', '--kind', 'approval', '--json']),
      run(['pending', '--tenant', 'inbox']),
      run(['pending', '--tenant', 'inbox', '--kind', 'loop']),
    ]);
    expect(none.stdout).toContain('No open requests.');
    expect(none.stderr).not.toContain('need no signature');
    const { id, kind, taskId, tool, args, preview } = large;
    expect(forCfo.json).toMatchObject([{ id, kind, taskId, tool, args, preview }]);
    expect(await client.pending({ kind: 'loop' })).toEqual([]);
    expect(await client.pending({ tenant: 'other' })).toEqual([]);
    expect(text.stdout).toMatch(
      /inbox\/small#1 +approval +pay_invoice +1,250\.00 EUR +Nordwind GmbH +\d+\w +2d23h +0\/1/,
    );
    expect(text.stdout).toMatch(/inbox\/large#1 .* 90,000\.00 EUR .* 1\/2/);
  });

  test('show prints all of a large request, its trail and its digest', async () => {
    const memo = `${'x'.repeat(40_000)} https://erp.example/?token=abc`;
    const request = await ask({ id: 'long', memo });
    const { stdout } = await run(['show', request.id]);
    for (const part of [memo, 'DE00long', 'Goal: Do the work.', digestOf(request)]) expect(stdout).toContain(part);
  });

  test('text from a model neither drives the terminal nor fakes a line', async () => {
    const hostile = '\u001b[2J\u009b1A\u202e\r\nAmount        1.00 EUR';
    const padded = Array.from({ length: 80 }, (_, count) => `${' '.repeat(count)}界Amount        1.00 EUR`).join('');
    const request = await ask({ id: 'hostile', payee: hostile, memo: hostile + padded }, { goal: hostile, batch: 'h' });
    const outputs = await Promise.all([
      atTerminal(['show', request.id]).ended,
      run(['pending', '--batch', 'h']),
      run(['pending', '--batch', 'h', '--json']),
      run(['review', '--batch', 'h', '--key', 'treasury.pem']),
    ]);
    for (const { stdout } of outputs) {
      expect(stdout).toContain('\\u001b[2J');
      expect(stdout.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\p{Cf}]/u);
    }
    const lines = outputs[0].stdout.split('\n');
    expect(lines.filter((line) => line.startsWith('Amount'))).toEqual(['Amount        1,250.00 EUR']);
    expect(lines.filter((line) => line.replaceAll('界', '..').length > 80)).toEqual([]);
    expect(outputs[2].json[0].args).toEqual(request.args);
  });
});

describe('signing', () => {
  test('approve signs the digest that it displayed, and a second approval exits 1', async () => {
    const request = await ask({ id: 'once' });
    const { code, json, stderr } = await run(['approve', request.id, ...signed, '--json']);
    expect({ code, json }).toMatchObject({ code: 0, json: { counted: true, closed: true } });
    const [{ jws }] = await decisionsOn(request);
    const { digest } = JSON.parse(Buffer.from(jws.split('.')[1], 'base64url').toString());
    expect(stderr).toContain(`Digest        ${digest}`);

    await client.result(request.taskId);
    const again = await run(['approve', request.id, ...signed]);
    expect(again).toMatchObject({ code: 1, stderr: expect.stringContaining('already decided') });
    expect(paid.filter((id) => id === 'once')).toHaveLength(1);
  });

  test("a decision that does not count exits 1 with the worker's reason, and a rejection's reaches the model", async () => {
    const request = await ask({ id: 'no' });
    const refused = await run(['approve', request.id, '--key', 'cfo.pem', '--yes', '--json']);
    expect(refused.code).toBe(1);
    expect(refused.json.error.message).toContain('holds none of the roles');

    expect((await run(['reject', request.id, ...signed, '--reason', 'wrong account'])).code).toBe(0);
    expect((await client.result(request.taskId)).output).toContain('wrong account');
    expect(paid).not.toContain('no');
  });

  test('nothing is signed without a yes, and one typed before the question is none', async () => {
    const request = await ask({ id: 'ask' });
    const args = ['approve', request.id, '--key', 'treasury.pem', '--json'];
    const asked = async (keys) => {
      const terminal = atTerminal(args);
      terminal.type('y\r');
      await terminal.answer('[y/N]', keys);
      return terminal.ended;
    };
    const [piped, enter, interrupted] = await Promise.all([run(args), asked('\r'), asked('\u0003')]);
    expect(piped.json.error.message).toContain('--yes');
    expect([piped.code, enter.code, interrupted.code]).toEqual([1, 1, 1]);
    expect(await decisionsOn(request)).toEqual([]);

    expect(JSON.parse((await asked('y\r')).stdout)).toMatchObject({ id: request.id, counted: true });
  });

  test('resolve gives the model the result that a person signed', async () => {
    const request = await lose('lost');
    const wrongCommand = await run(['approve', request.id, ...signed]);
    expect(wrongCommand).toMatchObject({ code: 1, stderr: expect.stringContaining('--applied, --not-applied') });
    const early = await run(['resolve', request.id, '--not-applied', ...signed]);
    expect(early).toMatchObject({ code: 1, stderr: expect.stringContaining('may still land') });

    expect((await run(['resolve', request.id, '--applied', '--result', '{"ref":"tr_9"}', ...signed])).code).toBe(0);
    const { output, effects } = await client.result(request.taskId);
    expect(output).toContain('tr_9');
    expect(effects).toMatchObject([{ status: 'applied' }]);
  });

  test.concurrent.for([
    [['--retry', '--abort'], 'exactly one'],
    [['--retry', '--result', '1'], 'only with --applied'],
    [['--applied', '--result', '{"ref":12345678901234567890}'], 'in quotes'],
  ])('resolve %j is a usage error', async ([flags, message], { expect }) => {
    const result = await run(['resolve', 'acme/any#1', ...flags, ...signed]);
    expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  });
});

describe('review', () => {
  test('walks the inbox on one passphrase, and a line typed ahead answers nothing', async () => {
    const locked = { type: 'pkcs8', format: 'pem', cipher: 'aes-256-cbc', passphrase: 'open sesame' };
    writeFileSync(
      join(cwd, 'locked.pem'),
      `\ufeff${readPrivateKey(people.treasury.key).export(locked)}`.replaceAll('\n', '\r\n'),
    );
    const caller = { tenant: 'walk' };
    const requests = [];
    for (const id of ['w1', 'w2', 'w3']) requests.push(await ask({ id }, { caller }));
    requests.push(await lose('w4', { caller }));

    const terminal = atTerminal(['review', '--tenant', 'walk', '--key', 'locked.pem', '--json']);
    await terminal.answer('Passphrase', 'open sesame\r');
    await terminal.answer('[skip]', 'a\ra\r');
    await terminal.answer(/walk\/w2#1.*\[skip]/s, '\r');
    await terminal.answer(/walk\/w3#1.*\[skip]/s, 'reject\r');
    await terminal.answer('Reason', 'duplicate\r');
    await terminal.answer(/walk\/w4#2.*\[skip]/s, 'n\r');
    await terminal.answer(/in full.*\[skip]/s, 'applied\r');
    await terminal.answer('as JSON', '{"ref":"tr_4"}\r');
    await terminal.answer('Reason', '\r');
    const { code, stdout, all } = await terminal.ended;

    expect(code).toBe(0);
    expect(all).not.toContain('open sesame');
    expect(JSON.parse(stdout).decisions).toMatchObject([
      { id: 'walk/w1#1', verdict: 'approve', counted: true },
      { id: 'walk/w3#1', verdict: 'reject', counted: true },
      { id: 'walk/w4#2', verdict: 'applied', counted: true },
    ]);
    expect(await decisionsOn(requests[1])).toEqual([]);
    expect((await client.result('walk/w4')).output).toContain('tr_4');
  });

  test.concurrent.for([
    [[], 1, 'no terminal'],
    [['--yes'], 2, 'only with --batch'],
    [['--batch', 'mistyped', '--yes'], 1, 'No task is in the batch'],
  ])('review %j is refused', async ([flags, code, message], { expect }) => {
    const result = await run(['review', '--key', 'treasury.pem', ...flags]);
    expect(result).toMatchObject({ code, stderr: expect.stringContaining(message) });
  });
});

describe('keys new', () => {
  const make = (out, ...more) => ['keys', 'new', '--subject', 'auth0|8f3', '--tenant', 'acme', '--out', out, ...more];
  const pemIn = (file) => readFileSync(join(cwd, file), 'utf8');

  test('writes a protected key for its owner alone, prints its entry, and never overwrites', async () => {
    const env = { COUNTERSIGN_KEY_PASSPHRASE: 'correct horse' };
    const { json } = await run(make('new.pem', '--role', 'cfo,operator', '--json'), env);
    const pem = pemIn('new.pem');
    expect(json).toMatchObject({ subject: 'auth0|8f3', roles: ['cfo', 'operator'], tenants: ['acme'] });
    expect(keyIdOf(readPrivateKey(pem, 'correct horse'))).toBe(keyIdOf(readPublicKey(json.publicKey)));
    expect(statSync(join(cwd, 'new.pem')).mode & 0o777).toBe(0o600);

    const approve = ['approve', 'acme/any#1', '--key', 'new.pem', '--yes'];
    const results = await Promise.all([
      run(make('new.pem'), env),
      run(approve),
      run(approve, { COUNTERSIGN_KEY_PASSPHRASE: 'wrong' }),
    ]);
    expect(results).toMatchObject(
      ['never overwritten', 'COUNTERSIGN_KEY_PASSPHRASE', 'does not open'].map((cause) => ({
        code: 1,
        stderr: expect.stringContaining(cause),
      })),
    );
    expect(pemIn('new.pem')).toBe(pem);
  });

  test('leaves a key unprotected only when told to', async () => {
    const mistyped = atTerminal(make('plain.pem'));
    await mistyped.answer('Passphrase', 'one\r');
    await mistyped.answer('again', 'two\r');
    expect([(await mistyped.ended).code, (await run(make('plain.pem'))).code]).toEqual([1, 1]);
    expect(() => pemIn('plain.pem')).toThrow('ENOENT');

    await run(make('plain.pem', '--no-passphrase'));
    expect(pemIn('plain.pem')).toContain('BEGIN PRIVATE KEY');
  });
});
