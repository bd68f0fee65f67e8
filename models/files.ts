// Files in a prompt, and how a model shows that it cannot take them.
import type { LanguageModelV3GenerateResult, LanguageModelV3Message } from '@ai-sdk/provider';
import { FILE_HEADING } from '../protocol/built-ins.js';
import { isText, textOf } from '../protocol/files.js';
import { excerpt } from '../protocol/text.js';
import type { Fault, LanguageModel, ModelFile, ModelRequest } from './types.js';

type UserPart = Extract<LanguageModelV3Message, { role: 'user' }>['content'][number];

export const filesOf = ({ files = [], turns }: Pick<ModelRequest, 'files' | 'turns'>): ModelFile[] => [
  ...files,
  ...turns.flatMap((turn) => turn.files ?? []),
];

/** Text goes as text, which every model takes. Providers show no name for an image, so each file has a heading. */
export function fileParts(model: LanguageModel, { contents }: ModelRequest, files: ModelFile[] = []): UserPart[] {
  return files.flatMap(({ name, type, sha256 }): UserPart[] => {
    const bytes = contents?.get(sha256);
    if (!bytes) throw new Error(`The database has lost the file "${name}".`);
    const heading = FILE_HEADING + JSON.stringify({ name, type });
    if (isText(type)) return [{ type: 'text', text: `${heading}\n${textOf(bytes)}` }];
    const base64 = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString('base64');
    const data = model.specificationVersion === 'v3' ? base64 : ({ type: 'data', data: base64 } as never);
    return [
      { type: 'text', text: heading },
      { type: 'file', mediaType: type, filename: name, data },
    ];
  });
}

/** A replacer for `JSON.stringify`, since the length of base64 says nothing about tokens. */
export const withoutBytes = (_key: string, value: { type?: unknown; mediaType?: unknown } | null): unknown =>
  value?.type === 'file' && value.mediaType ? { ...value, data: undefined } : value;

/** The files that go as file parts, which a model may not take. */
export const documentsOf = (request: Pick<ModelRequest, 'files' | 'turns'>): ModelFile[] =>
  filesOf(request).filter(({ type }) => !isText(type));

const ABOUT_FILES = /image|\bfiles?\b|pdf|\bdocuments?\b|media.?type|multimodal|vision|content(\[\])?.type/i;
const UNSUPPORTED = /unsupported|not support/i;

/**
 * Whether a fault says that the model takes no files. llama.cpp says so with a 500, which would otherwise be tried
 * again for ever.
 */
export const refusesFiles = ({ message }: Fault): boolean => ABOUT_FILES.test(message) && UNSUPPORTED.test(message);

/** Some packages leave a part out and only warn of it. */
export function droppedFiles({ warnings = [] }: LanguageModelV3GenerateResult): string | undefined {
  const said = warnings.map((warning) => Object.values(warning).join(' '));
  return said.find((text) => ABOUT_FILES.test(text) && (UNSUPPORTED.test(text) || /ignor|skip|drop/i.test(text)));
}

export function cannotTake(files: ModelFile[], cause: string): Fault {
  const names = excerpt(files.map(({ name, type }) => `"${name}" (${type})`).join(', '), 500);
  const message = `The model did not take the task with ${names}, and is never asked without. ${cause} Give the agent a model that can read them and retry, or abort.`;
  return { kind: 'fault', fault: 'permanent', message };
}
