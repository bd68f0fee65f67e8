// The rules that OpenAI, Anthropic and Gemini document for a request, stated apart from the code under test.
import assert from 'node:assert';
import { hashOf } from '../../protocol/hash.js';

const FORMATS = ['date-time', 'time', 'date', 'duration', 'email', 'hostname', 'ipv4', 'ipv6', 'uuid'];
const SHARED =
  'type description properties required additionalProperties items enum const anyOf $ref $defs pattern format minItems';
const OPENAI = `${SHARED} maxItems minimum maximum exclusiveMinimum exclusiveMaximum multipleOf`;

function nodesOf(schema, level = 0) {
  const inner = level + (schema.type === 'object' || schema.type === 'array' ? 1 : 0);
  const children = [schema.properties, schema.$defs, schema.anyOf, schema.items && [schema.items]];
  return [
    { node: schema, level: inner },
    ...children.flatMap((group) => Object.values(group ?? {}).flatMap((child) => nodesOf(child, inner))),
  ];
}

function checkStrict(schema, keywords: string, formats: string[]) {
  for (const { node } of nodesOf(schema)) {
    for (const keyword of Object.keys(node))
      assert(keywords.split(' ').includes(keyword), `${keyword} is not permitted`);
    assert(node.type || node.anyOf || node.$ref, 'a schema must have a type');
    assert(!node.$ref || Object.keys(node).length === 1, '$ref cannot have keywords');
    assert(node.type !== 'object' || node.additionalProperties === false, 'additionalProperties must be false');
    assert(node.type !== 'array' || node.items, 'an array must have items');
    assert(!node.format || formats.includes(node.format), `${node.format} is not a valid format`);
    assert(!/\(\?[=!<]|\\[1-9b]/.test(node.pattern ?? ''), 'the pattern is not supported');
  }
}

function checkTools(tools: { name: string; schema }[]) {
  assert(new Set(tools.map(({ name }) => name)).size === tools.length, 'tool names must be unique');
  for (const { name, schema } of tools) {
    assert.match(name, /^[\w-]{1,64}$/);
    assert(schema.type === 'object' && !schema.anyOf && !schema.oneOf && !schema.allOf, 'the root must be an object');
  }
}

function checkOpenAITools(tools) {
  checkTools(tools.map(({ name, parameters }) => ({ name, schema: parameters })));
  for (const { parameters } of tools.filter(({ strict }) => strict)) {
    checkStrict(parameters, OPENAI, FORMATS);
    const nodes = nodesOf(parameters);
    for (const { node, level } of nodes) {
      assert(level <= 10, 'too many levels of nesting');
      if (node.type === 'object')
        assert.deepEqual(node.required, Object.keys(node.properties), 'all fields must be required');
    }
    assert(nodes.flatMap(({ node }) => node.enum ?? []).length <= 1000, 'too many enum values');
  }
}

function checkCalls(calls: { id: string; name: string; input }[], idForm = /./) {
  assert(new Set(calls.map(({ id }) => id)).size === calls.length, 'call IDs must be unique');
  for (const { id, name, input } of calls) {
    assert.match(id, idForm);
    assert.match(name, /^[\w-]{1,64}$/);
    assert(input?.constructor === Object, 'arguments must be an object');
  }
}

export function checkChat({ model, tools = [], messages }) {
  checkOpenAITools(tools.map((tool) => tool.function));
  const calls = messages.flatMap((message) => message.tool_calls ?? []);
  checkCalls(calls.map(({ id, function: call }) => ({ id, name: call.name, input: JSON.parse(call.arguments) })));
  messages.forEach(({ content, tool_calls }, index) => {
    assert(content || tool_calls, 'a message must have content');
    tool_calls?.forEach(({ id }, n) => {
      assert.equal(messages[index + 1 + n]?.tool_call_id, id, 'each call must be answered');
    });
    if (tool_calls && model.startsWith('gemini')) {
      assert(tool_calls[0].extra_content?.google?.thought_signature, 'a call is missing its thought_signature');
    }
  });
}

export function checkResponses({ tools = [], input }) {
  checkOpenAITools(tools);
  const calls = input.filter(({ type }) => type === 'function_call');
  checkCalls(calls.map((call) => ({ id: call.call_id, name: call.name, input: JSON.parse(call.arguments) })));
  const answered = input.filter(({ type }) => type === 'function_call_output').map(({ call_id }) => call_id);
  assert.deepEqual(
    answered,
    calls.map(({ call_id }) => call_id),
    'each call must be answered',
  );
  assert(!input.some(({ type }) => type === 'item_reference'), 'the item has expired');
}

/** Binds a thinking block to the system prompt, the tools and the messages before it. */
export const signatureFor = ({ system, tools }, messages) => hashOf([system ?? null, tools ?? null, messages]);

export function checkMessages(request) {
  const { model, tools = [], tool_choice, messages } = request;
  checkTools(tools.map(({ name, input_schema }) => ({ name, schema: input_schema })));
  const strict = tools.filter((tool) => tool.strict).map((tool) => tool.input_schema);
  for (const schema of strict) checkStrict(schema, SHARED, [...FORMATS, 'uri']);
  const nodes = strict.flatMap((schema) => nodesOf(schema)).map(({ node }) => node);
  const optional = nodes.flatMap((node) =>
    Object.keys(node.properties ?? {}).filter((name) => !node.required.includes(name)),
  );
  assert(!nodes.some((node) => node.$ref), 'recursion is not supported');
  assert(!nodes.some((node) => node.minItems > 1), 'minItems must be 0 or 1');
  assert(optional.length <= 24, 'too many optional parameters');
  assert(nodes.filter((node) => node.anyOf).length <= 16, 'too many union parameters');
  assert(!model.includes('opus-5-5') || !['any', 'tool'].includes(tool_choice?.type), 'forced use is not supported');

  assert.equal(messages.at(-1).role, 'user', 'prefill is not supported');
  checkCalls(
    messages.flatMap(({ content }) => content.filter(({ type }) => type === 'tool_use')),
    /^[\w-]{1,40}$/,
  );
  messages.forEach(({ content }, index) => {
    assert(content.length > 0, 'a message must have content');
    for (const { type, text, signature } of content) {
      if (type === 'text') assert(text.trim() && text.isWellFormed(), 'text must not be blank or malformed');
      if (type === 'thinking')
        assert.equal(signature, signatureFor(request, messages.slice(0, index)), 'the prefix has changed');
    }
    content
      .filter(({ type }) => type === 'tool_use')
      .forEach(({ id }, n) => {
        assert.equal(messages[index + 1].content[n]?.tool_use_id, id, 'results must open the next message');
      });
  });
}
