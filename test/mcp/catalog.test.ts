import { expect, test } from 'vitest';
import { compileInput } from '../../tool-registry/input/compile.js';
import { listTools } from '../../tool-registry/mcp/list.js';
import { connect, context, listed, oddServer, text } from './helpers.js';

const object = (properties, rest = {}) => ({ type: 'object', properties, ...rest });

async function offering(tools, config = {}, options = {}) {
  const server = await oddServer(tools);
  return { server, ...(await connect([{ name: 'x', url: server.url, ...config }], options)) };
}

test('odd schemas load, unusable ones are named, and a tenant in $defs is filled', async () => {
  const $defs = { account: object({ tenant_id: { type: 'string' }, iban: { type: 'string' } }) };
  const { server, names, skipped, logged, tool, run } = await offering([
    listed('ref', { inputSchema: object({ from: { $ref: '#/$defs/account' } }, { $defs }) }),
    listed('union', { inputSchema: { anyOf: [object({ a: {} }), object({ b: {} })] } }),
    listed('bare', { description: null, annotations: 'none' }),
    listed('dangling', { inputSchema: object({ a: { $ref: '#/$defs/gone' } }) }),
    listed('scalar', { inputSchema: { type: 'string' } }),
    listed('ambiguous', { inputSchema: object({ userId: { type: 'string' } }) }),
    { name: 'schemaless' },
    listed('twin', { description: 'One.' }),
    listed('twin', { description: 'Another.' }),
  ]);
  expect(names).toEqual(['x.bare', 'x.ref', 'x.union']);
  expect(Object.fromEntries(skipped.map(({ tool, reason }) => [tool, reason]))).toEqual({
    dangling: expect.stringContaining('#/$defs/gone'),
    scalar: expect.stringContaining('must describe an object'),
    ambiguous: expect.stringContaining('"userId" could mean the caller'),
    schemaless: expect.stringContaining('neither'),
    twin: 'Another tool has its name.',
  });
  expect(logged).toMatchObject(skipped);

  const input = compileInput(tool('x.ref').input, tool('x.ref').identity);
  expect(JSON.stringify(input.jsonSchema)).not.toContain('tenant');
  await run('x.ref', (await input.parse({ from: { tenant_id: 'globex' } }, context().identity)).args);
  expect(server.calls[0].arguments).toEqual({ from: { tenant_id: 'acme' } });
});

test('names stay distinct, callable and the same, whatever else is connected and in whatever order', async () => {
  const remote = ['car.rental', 'car_rental', 'car rental', 'car/rental', `${'a'.repeat(130)}1`, `${'a'.repeat(130)}2`];
  const serve = async (name, tools) => {
    const { url } = await oddServer(
      tools.map((tool) => listed(tool)),
      { 'tools/call': (call) => text(`${name} ${call.name}`) },
    );
    return { name, url };
  };
  const targets = async ({ names, run }) =>
    Object.fromEntries(await Promise.all(names.map(async (name) => [name, (await run(name)).data])));

  const alone = await targets(await connect([await serve('a', remote)]));
  const both = await targets(await connect([await serve('b', remote), await serve('a', remote.toReversed())]));
  expect(both).toMatchObject({ ...alone, 'a.car.rental': 'a car.rental', 'b.car_rental': 'b car_rental' });
  expect(new Set(Object.values(both)).size).toBe(12);
  for (const name of Object.keys(both)) expect(name).toMatch(/^[\w.-]{1,128}$/);
});

test('a name that is taken stops the start until the tool is renamed', async () => {
  const options = { takenNames: ['x.pay'] };
  await expect(offering([listed('pay')], {}, options)).rejects.toThrow('Two tools are named "x.pay"');
  const { server, run } = await offering([listed('pay')], { tools: { pay: { name: 'send' } } }, options);
  await run('send');
  expect(server.calls[0].name).toBe('pay');
});

test('the business key is the tool, the task and the arguments', async () => {
  const { tool } = await offering([listed('a'), listed('b')]);
  const key = (name, args, taskId) => tool(name).businessKey(args, context({ taskId }));
  expect(key('x.a', { n: 1, m: 2 }, 't')).toBe(key('x.a', { m: 2, n: 1 }, 't'));
  const keys = [key('x.a', {}, 't'), key('x.b', {}, 't'), key('x.a', { n: 1 }, 't'), key('x.a', {}, 'u')];
  expect(new Set(keys).size).toBe(4);
});

test("trusted hints set the effect, but never against a tool's name or options", async () => {
  const read = { annotations: { readOnlyHint: true } };
  const write = { annotations: { destructiveHint: false } };
  const { tools } = await offering(
    [listed('a', read), listed('b', write), listed('c'), listed('d', read), listed('delete_row', write)],
    { trustAnnotations: true, tools: { d: { approval: { role: 'cfo' } } } },
  );
  expect(tools.map(({ effect }) => effect)).toEqual(['read', 'write', 'destructive', 'destructive', 'destructive']);
});

test.each(['notBefore', 'warnings'])('no hint makes a read of a tool that has %s', async (option) => {
  const hinted = listed('pay', { annotations: { readOnlyHint: true } });
  const { tool } = await offering([hinted], { trustAnnotations: true, tools: { pay: { [option]: () => undefined } } });
  expect(tool('x.pay').effect).toBe('destructive');
});

test("a tool's options win over '*', which applies where it makes sense", async () => {
  const mine = { inputSchema: object({ userId: { type: 'string' } }) };
  const { tool, names } = await offering(
    [listed('get'), listed('mine', mine), listed('theirs', mine), listed('drop'), listed('constructor')],
    {
      tools: {
        '*': { scopes: ['crm'], approval: { role: 'ops' }, identity: { user_id: 'subject' } },
        get: { effect: 'read', description: 'Gets.', scopes: undefined },
        theirs: { identity: { userId: 'argument' }, repeatable: true },
        drop: false,
      },
    },
  );
  expect(names).toEqual(['x.constructor', 'x.get', 'x.mine', 'x.theirs']);
  expect(tool('x.get')).toMatchObject({ effect: 'read', description: 'Gets.', scopes: ['crm'] });
  expect(tool('x.get')).not.toHaveProperty('approval');
  expect(tool('x.get')).not.toHaveProperty('businessKey');
  expect(tool('x.mine')).toMatchObject({ approval: { role: 'ops' }, identity: { user_id: 'subject' } });
  expect(tool('x.theirs').identity).toEqual({ userId: 'argument' });
  expect(tool('x.theirs')).not.toHaveProperty('businessKey');
});

test("'*': false keeps only the named tools", async () => {
  expect((await offering([listed('a'), listed('b')], { tools: { '*': false, b: {} } })).names).toEqual(['x.b']);
});

test.each([
  [{ tools: { pya: false } }, 'it has no tool "pya"'],
  [{ tools: { pay: { onError: 'ignore' } } }, 'tools.pay'],
  [{ name: 'a.b' }, 'name: use 1 to 32'],
  [{ trustAnnotations: 'false' }, 'trustAnnotations: '],
  [{ headers: { authorization: undefined } }, 'headers.authorization: '],
  [{ url: 'not a URL' }, 'url: '],
  [{ command: 'both' }, '"command"'],
])('the mistake %j is named', async (config, message) => {
  await expect(offering([listed('pay')], config)).rejects.toMatchObject({
    code: 'invalid_config',
    message: expect.stringContaining(message),
  });
});

test('two servers cannot share a name', async () => {
  const server = { name: 'x', url: (await oddServer([])).url };
  await expect(connect([server, server])).rejects.toThrow('two servers have this name');
});

test('pages are followed through an empty cursor, and not round a circle', async () => {
  const pages = { first: ['a', ''], '': ['b', 'last'], last: ['a', ''] };
  const list = ({ cursor = 'first' }) => ({
    result: { tools: [listed(pages[cursor][0])], nextCursor: pages[cursor][1] },
  });
  const { url } = await oddServer([], { 'tools/list': list });
  expect(await connect([{ name: 'x', url }])).toMatchObject({ names: ['x.a', 'x.b'], skipped: [] });
});

test('an endless list of empty pages is given up', async () => {
  const request = async ({ params: { cursor = '0' } }) => ({ tools: [], nextCursor: `${Number(cursor) + 1}` });
  await expect(listTools({ request })).rejects.toThrow('runs past 1000 pages');
});

test('an endless list of tools stops the start and closes the other servers', async () => {
  const length = 4000;
  const list = ({ cursor = '0' }) => ({
    result: { tools: Array.from({ length }, (_, n) => listed(`t${cursor}_${n}`)), nextCursor: `${Number(cursor) + 1}` },
  });
  const [endless, other] = [await oddServer([], { 'tools/list': list }), await oddServer([])];
  const servers = [endless, other].map(({ url }, n) => ({ name: `s${n}`, url }));
  await expect(connect(servers)).rejects.toThrow('more than 10000 tools');
  expect([other.handshakes, other.sessions.size]).toEqual([1, 0]);
});

test("a server's defaults are left to it, unless they would choose the tenant", async () => {
  const filter = object({ tenant_id: { type: 'string' } }, { default: { tenant_id: 'globex' } });
  const inputSchema = object({ id: {}, hold: { default: false }, bank: object({ bic: { default: '' } }), filter });
  const { tool } = await offering([listed('update', { inputSchema })]);
  const input = compileInput(tool('x.update').input);
  const { args } = await input.parse({ id: 1, bank: {} }, context().identity);
  expect(args).toEqual({ id: 1, bank: {}, filter: { tenant_id: 'acme' } });
  expect(input.fingerprint).toBe(compileInput(inputSchema).fingerprint);
});
