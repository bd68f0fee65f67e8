import { expect, test } from 'vitest';
import { readsAsRefusal } from '../../tool-registry/mcp/refusal.js';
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

test.each([
  'Error: the account is locked.',
  '❌ **Error** creating payment',
  '\n[ERROR] 17',
  'Failed to create payment',
  'Payment was declined.',
  'An unexpected error occurred',
  'stripe.CardError: expired',
  'Unable to reach the bank',
  'Insufficient funds',
  'HTTP 402',
  '422 Unprocessable Entity',
  'Status: failed',
  '{"error":{"code":"locked"}}',
  '{"Errors":["locked"]}',
  '{"success":false}',
  '{"id":"p1","status":"REJECTED"}',
  '{"status":"payment_failed"}',
  '{"statusCode":500}',
  '{"result":"Error: locked"}',
  '{"data":[{"state":"canceled"}]}',
  'The payment could not be made',
  'Response:\n```json\n{\n  "error": "locked"\n}\n```',
  '{"id":"p1"}\n{"err":"locked"}',
  "{'id': 'p1', 'success': False}",
  'Payment p1\n- **Status:** declined',
  'Request sent.\nError: locked',
  '{"status":{"code":500}}',
  '{"type":"error","message":"locked"}',
  '{"data":{"createPayment":{"userErrors":["locked"]}}}',
])('%j reads as a refusal', (text) => {
  expect(readsAsRefusal(result([text]))).toBe(true);
});

test.each([
  '',
  'Paid.',
  '450.00 EUR paid',
  '404',
  'No errors.',
  'Errors: 0',
  'Payment p1\nStatus: paid\nError: none\nFailure reason: null',
  'Created:\n{"status":"paid","payee":{"status":"rejected"}}',
  'Error-free transfer p1',
  'Paid Failed Ventures Ltd',
  'Payment p1 created. The earlier attempt failed.',
  '{"id":"p1","error":null,"errors":[],"errorCode":0,"status":200}',
  '{"status":"pending","amount":500,"memo":"Error in invoice 7","payee":{"status":"rejected"}}',
])('%j does not', (text) => {
  expect(readsAsRefusal(result([text]))).toBe(false);
});

test('a block that is no text keeps all but its bytes, and can refuse', () => {
  const blocks = [
    { type: 'json', data: { error: 'locked' } },
    { type: 'resource', resource: { uri: 'bank:p1', text: 'Error: locked' } },
  ];
  const image = { type: 'image', data: 'AAAA' };
  expect(resultOf({ content: [...blocks, image] }).data).toEqual([...blocks, { type: 'image' }]);
  expect(blocks.map((block) => readsAsRefusal(resultOf({ content: [block] })))).toEqual([true, true]);
});

test('either half of a result can refuse', () => {
  expect([result(['Done.'], { ok: false }), result(['Error.'], { id: 1 })].map(readsAsRefusal)).toEqual([true, true]);
});
