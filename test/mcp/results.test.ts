import { expect, test } from 'vitest';
import { resultOf } from '../../tool-registry/mcp/result.js';

const result = (texts, structuredContent?) =>
  resultOf({ content: texts.map((text) => ({ type: 'text', text })), structuredContent });

test.each([
  [['{ "b": 2, "a": 1 }'], { a: 1, b: 2 }, { a: 1, b: 2 }],
  [['paid'], { result: 'paid' }, { result: 'paid' }],
  [['{"n":1}', '{"n":2}'], { result: [{ n: 1 }, { n: 2 }] }, { result: [{ n: 1 }, { n: 2 }] }],
  [['Settled by card.', '{"a":1}'], { a: 1 }, { a: 1, _content: 'Settled by card.' }],
  [['None left.'], [0], { _value: [0], _content: 'None left.' }],
  [['{"id":9007199254740993}'], { id: 2 ** 53 }, '{"id":9007199254740993}'],
  [['9007199254740993'], { id: 2 ** 53, a: 1 }, { id: 'about 9007199254740992', a: 1, _content: '9007199254740993' }],
])('the text %j and the structure %j are read as %j', (texts, structured, data) => {
  expect(result(texts, structured).data).toEqual(data);
});

test('a block that is no text keeps all but its bytes', () => {
  const blocks = [
    { type: 'json', data: { error: 'locked' } },
    { type: 'resource', resource: { uri: 'bank:p1', text: 'Error: locked' } },
  ];
  const image = { type: 'image', data: 'AAAA' };
  expect(resultOf({ content: [...blocks, image] }).data).toEqual([
    ...blocks,
    { type: 'image', leftOut: expect.any(String) },
  ]);
});
