import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { createAnthropic } from '@ai-sdk/anthropic';
import { createOpenAI } from '@ai-sdk/openai';
import { ask } from '../../models/ask.js';
import { openAICompatible } from '../../models/openai-compatible.js';
import type { LanguageModel, ModelRequest, PastTurn, Reply } from '../../models/types.js';
import { checkChat, checkMessages, checkResponses, signatureFor } from './provider-rules.js';

/** What the server says next, in no provider's format. */
export interface Script {
  text?: string;
  thinking?: string;
  calls?: { id?: string; name: string; input: string }[];
  ending?: 'cut_off' | 'refused';
  /** A Chat Completions `finish_reason`, verbatim. */
  finish?: string;
  withoutUsage?: boolean;
  /** Further fields of a Chat Completions message. */
  fields?: object;
  failure?: { status: number; body: object | string; headers?: Record<string, string> } | 'hang' | 'reset';
}

function chatReply({ text, calls = [], ending, finish, thinking, withoutUsage, fields }: Script) {
  const tool_calls = calls.map(({ id = 'call_0', name, input }, index) => ({
    id,
    type: 'function',
    function: { name, arguments: input },
    ...(thinking && index === 0 && { extra_content: { google: { thought_signature: thinking } } }),
  }));
  const message = { role: 'assistant', [ending === 'refused' ? 'refusal' : 'content']: text, tool_calls, ...fields };
  return {
    choices: [{ index: 0, message, finish_reason: finish ?? (ending === 'cut_off' ? 'length' : 'stop') }],
    usage: withoutUsage
      ? undefined
      : { prompt_tokens: 11, completion_tokens: 7, prompt_tokens_details: { cached_tokens: 4 } },
  };
}

function responsesReply({ text, calls = [], ending, thinking }: Script) {
  const part =
    ending === 'refused' ? { type: 'refusal', refusal: text } : { type: 'output_text', text, annotations: [] };
  const output = [
    thinking && { type: 'reasoning', id: 'rs_1', encrypted_content: thinking, summary: [] },
    text && { type: 'message', role: 'assistant', id: 'msg_1', content: [part] },
    ...calls.map(({ id = 'call_0', name, input }) => ({
      type: 'function_call',
      id: 'fc_1',
      call_id: id,
      name,
      arguments: input,
    })),
  ];
  return {
    output: output.filter(Boolean),
    incomplete_details: ending === 'cut_off' ? { reason: 'max_output_tokens' } : null,
    usage: { input_tokens: 11, output_tokens: 7, input_tokens_details: { cached_tokens: 4 } },
  };
}

function messagesReply({ text, calls = [], ending, thinking }: Script, request) {
  const content = [
    thinking && { type: 'thinking', thinking, signature: signatureFor(request, request.messages) },
    text && { type: 'text', text },
    ...calls.map(({ id = 'call_0', name, input }) => ({ type: 'tool_use', id, name, input: JSON.parse(input) })),
  ];
  return {
    type: 'message',
    content: content.filter(Boolean),
    stop_reason: { cut_off: 'max_tokens', refused: 'refusal', done: 'end_turn' }[ending ?? 'done'],
    usage: { input_tokens: 7, cache_read_input_tokens: 4, output_tokens: 7 },
  };
}

const ENDPOINTS = {
  '/chat/completions': [checkChat, chatReply],
  '/responses': [checkResponses, responsesReply],
  '/messages': [checkMessages, messagesReply],
};

export const API_KEY = 'plainwordsecret';
export const requests = [];
let script: Script = {};

const server = createServer(async (request, response) => {
  const body = await json(request);
  requests.push(body);
  const send = (status: number, answer: object | string, headers = {}) =>
    response.writeHead(status, headers).end(typeof answer === 'string' ? answer : JSON.stringify(answer));
  const { failure } = script;
  if (failure === 'hang') return;
  if (failure === 'reset') return request.socket.destroy();
  if (failure) return send(failure.status, failure.body, failure.headers);
  const [check, reply] = ENDPOINTS[request.url as string];
  try {
    check(body);
    send(200, reply(script, body));
  } catch (error) {
    send(400, { type: 'error', error: { type: 'invalid_request_error', message: String(error) } });
  }
}).listen(0, '127.0.0.1');
// The server shares the tests' event loop, so its idle timer could close a connection just as a test reuses it.
server.keepAliveTimeout = 0;
await once(server, 'listening');
// The server is never closed, because it serves every test file of this process.
server.unref();

export const connection = { baseURL: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, apiKey: API_KEY };

export const models = {
  chat: createOpenAI(connection).chat('gpt-4.1'),
  responses: createOpenAI(connection).responses('gpt-5'),
  anthropic: createAnthropic(connection)('claude-sonnet-4-5'),
  compatible: openAICompatible({ ...connection, model: 'local' }),
} satisfies Record<string, LanguageModel>;

export function exchange(model: LanguageModel, question: Partial<ModelRequest>, next: Script = { text: 'Done.' }) {
  script = next;
  const signal = new AbortController().signal;
  return ask(model, { instructions: 'You are a clerk.', opening: 'Pay.', turns: [], tools: [], signal, ...question });
}

export async function replyOf(...args: Parameters<typeof exchange>): Promise<Reply> {
  const reply = await exchange(...args);
  if (reply.kind === 'fault') throw new Error(reply.message);
  return reply;
}

/** A reply as the next question holds it, after a trip through storage. */
export function turnOf(reply: Reply, note?: string): PastTurn {
  const results = reply.calls.map((call, index) => ({ text: `result ${index}`, isError: 'problem' in call }));
  return { content: JSON.parse(JSON.stringify(reply.content)), results, note };
}
