// A stand-in for a Slack incoming webhook, which refuses what Slack's documentation says that it refuses.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

function isValidText({ type, text, emoji, verbatim }) {
  const fitting = type === 'mrkdwn' ? emoji === undefined : type === 'plain_text' && verbatim === undefined;
  return fitting && text.length >= 1 && text.length <= 3000 && !/&(?!amp;|lt;|gt;)/.test(text);
}

function errorOf({ text, blocks = [] }) {
  if (!text) return 'no_text';
  if (blocks.length > 50 || !blocks.every((block) => block.type === 'section' && isValidText(block.text)))
    return 'invalid_blocks';
  // Slack does not document this limit, but its users have met it.
  return JSON.stringify(blocks).length > 13_000 ? 'msg_blocks_too_long' : undefined;
}

/** `now` gives the time by which it allows one message a second. It answers with what is in `answers` first. */
export async function mockSlack(now = async () => Date.now()) {
  const mock = { messages: [], refusals: [], answers: [] };
  let lastAt = -Infinity;
  const server = createServer(async (request, response) => {
    const [payload, at] = [await json(request).catch(() => undefined), Number(await now())];
    const refuse = (status, body, headers = {}) => {
      mock.refusals.push(body);
      response.writeHead(status, headers).end(body);
    };
    if (mock.answers.length > 0) return refuse(...mock.answers.shift());
    if (at - lastAt < 1000) return refuse(429, 'rate_limited', { 'retry-after': '1' });
    const error =
      payload && request.headers['content-type'] === 'application/json' ? errorOf(payload) : 'invalid_payload';
    if (error) return refuse(400, error);
    lastAt = at;
    const textsOf = (wanted) => payload.blocks.flatMap(({ text }) => (text.type === wanted ? text.text : []));
    const parsed = [payload.text, ...textsOf('mrkdwn')].join('\n');
    mock.messages.push({
      text: payload.text,
      lines: textsOf('plain_text'),
      parsed,
      link: /<(http[^|]*)\|/.exec(parsed)?.[1],
    });
    response.end('ok');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${server.address().port}/services/T0/B0/T0KEN`;
  return Object.assign(mock, { url, close: () => server.close().closeAllConnections() });
}
