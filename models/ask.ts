import type { LanguageModelV3, LanguageModelV3CallOptions } from '@ai-sdk/provider';
import { within } from '../protocol/bounded.js';
import { byteLength } from '../protocol/json.js';
import { limits } from '../protocol/limits.js';
import { excerpt } from '../protocol/text.js';
import { dialectOf } from './dialects.js';
import { faultOf, lostBody } from './faults.js';
import { cannotTake, documentsOf, droppedFiles, filesOf } from './files.js';
import { offer } from './offer.js';
import { endingOf, readReply } from './reply.js';
import { authorOf, buildPrompt, ECHO, type StoredReply } from './transcript.js';
import type { Fault, LanguageModel, ModelFile, ModelRequest, Reply } from './types.js';
import { tokensLost, tokensOf, truncationWarning } from './usage.js';

const TIMEOUT_MS = 600_000;

const tokensIn = (files: ModelFile[]): number => files.reduce((sum, { tokens }) => sum + tokens, 0);

/** One request to the model. Never throws and never retries: waiting belongs on the workflow's durable timers. */
export async function ask(model: LanguageModel, request: ModelRequest): Promise<Reply | Fault> {
  try {
    return await within(TIMEOUT_MS, (signal) => generate(model, { ...request, signal }), request.signal);
  } catch (error) {
    const body = lostBody(error);
    const { instructions, opening, turns, tools, signal } = request;
    const usage =
      body === undefined
        ? undefined
        : tokensLost(body, [instructions, opening, turns, tools], tokensIn(filesOf(request)));
    return { ...faultOf(error, signal), ...(usage && { usage }) };
  }
}

async function generate(model: LanguageModel, request: ModelRequest): Promise<Reply | Fault> {
  if (!['v3', 'v4'].includes(model.specificationVersion)) {
    throw new Error(`the model follows specification ${model.specificationVersion}. Upgrade its package to v3 or v4.`);
  }
  const offered = offer(request.tools, dialectOf(model));
  const tools = offered.map(({ wire }) => wire);
  const { prompt, prefix } = buildPrompt(model, request, tools);
  // But for a file's data, v4 has the same shapes as v3.
  const result = await (model as LanguageModelV3).doGenerate({
    prompt,
    // `required` forces the only tool. llama.cpp would ignore a choice that names it.
    ...(tools.length > 0 && { tools, toolChoice: { type: request.force ? 'required' : 'auto' } }),
    maxOutputTokens: request.maxOutputTokens,
    providerOptions: providerOptionsFor(model, request),
    abortSignal: request.signal,
  });
  const ending = endingOf(result);
  const documents = documentsOf(request);
  const usage = tokensOf(result, [prompt, tools], tokensIn(documents));
  const dropped = documents.length > 0 && droppedFiles(result);
  if (dropped) return { ...cannotTake(documents, `Its package warns: ${excerpt(dropped)}.`), usage };
  if (ending === 'broken') {
    const message = `The model's provider broke off the reply (${excerpt(result.finishReason.raw ?? 'error', 60)}).`;
    return { kind: 'fault', fault: 'transient', message, usage };
  }
  // Another package does its own fetching, so this is the first chance to keep such a reply out of the transcript.
  if (byteLength(JSON.stringify(result.content)) > limits.replyBytes) {
    const message = `The model's reply is over the limit of ${limits.replyBytes} bytes.`;
    return { kind: 'fault', fault: 'transient', message, usage };
  }
  const { parts, ...reply } = readReply(result, ending, offered, request.turns);
  const echo = result.providerMetadata?.[ECHO];
  const content: StoredReply = {
    author: authorOf(model),
    ...(prefix && { prefix }),
    parts,
    ...(echo && { echo: JSON.stringify(echo) }),
  };
  return { kind: 'reply', content, ...reply, ending, usage, warning: truncationWarning(result, prompt) };
}

/** By default OpenAI's Responses API is sent references to its own copy of past turns, which a long task outlives. */
function providerOptionsFor(
  model: LanguageModel,
  { providerOptions }: ModelRequest,
): LanguageModelV3CallOptions['providerOptions'] {
  const vendor = /^(openai|azure)\.responses$/.exec(model.provider)?.[1];
  if (!vendor) return providerOptions;
  return { ...providerOptions, [vendor]: { store: false, ...providerOptions?.openai, ...providerOptions?.[vendor] } };
}
