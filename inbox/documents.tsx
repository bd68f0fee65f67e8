// A request's files. A stranger may have written them, so none is ever opened as a page of this origin: an image and a
// text are shown inside the page, and a PDF is saved. Each is first held against the hash that the signature covers.
import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { endingOf, type FileRef, inspectFile, isText, sha256Of, textOf } from '../protocol/files.js';
import { visible } from '../protocol/text.js';
import { fetchFile } from './door.js';
import { useAction } from './loading.js';
import { Banner, Icon } from './parts.js';

const TEXT_CHARS_SHOWN = 100_000;

interface Opened {
  url: string;
  text?: string;
}

async function open(file: FileRef, tenant: string): Promise<Opened> {
  const data = await fetchFile(file.sha256, tenant);
  if ((await sha256Of(data)) !== file.sha256)
    throw new Error('The server sent another file than the one that you would sign for. Tell your operator.');
  const { type } = inspectFile({ ...file, data });
  // Any other type could be shown as a page, if its link were opened in a tab.
  const url = URL.createObjectURL(
    new Blob([data], { type: type.startsWith('image/') ? type : 'application/octet-stream' }),
  );
  return { url, text: isText(type) ? textOf(data) : undefined };
}

function Text({ text }: { text: string }): JSX.Element {
  const lines = text.slice(0, TEXT_CHARS_SHOWN).replaceAll('\t', '    ').split(/\r?\n/);
  return (
    <pre>
      {lines.map(visible).join('\n')}
      {text.length > TEXT_CHARS_SHOWN && '\n\nSave the file to read the rest.'}
    </pre>
  );
}

export function Document({ file, tenant }: { file: FileRef; tenant: string }): JSX.Element {
  const [opened, setOpened] = useState<Opened>();
  const { busy, error, run } = useAction();
  useEffect(() => () => opened && URL.revokeObjectURL(opened.url), [opened]);
  // The name cannot choose the program that opens it.
  const savedAs = `${file.name.replace(/\.\w{1,5}$/, '').replace(/[^\p{L}\p{N}]+/gu, '-')}.${endingOf(file.type)}`;
  return (
    <li class="document">
      <div>
        <Icon name="file" />
        <bdi>{visible(file.name)}</bdi>
        {opened ? (
          <a class="button" href={opened.url} download={savedAs}>
            Save
          </a>
        ) : (
          <button type="button" aria-busy={busy} onClick={() => run(() => open(file, tenant).then(setOpened))}>
            Open
          </button>
        )}
      </div>
      {error && <Banner tone="bad">{error}</Banner>}
      {opened && <p class="hint">Checked: this is the file that your signature covers.</p>}
      {opened?.text !== undefined && <Text text={opened.text} />}
      {opened && file.type.startsWith('image/') && <img src={opened.url} alt={visible(file.name)} />}
    </li>
  );
}
