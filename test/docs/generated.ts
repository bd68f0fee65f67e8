import { readFileSync } from 'node:fs';
import { cliReference } from './cli-reference.js';
import { httpReference } from './http-reference.js';

const MARK = '<!-- `npm run docs` writes the rest of this page from the code. -->';

export const GENERATED = { 'docs/cli.md': cliReference, 'docs/http.md': httpReference };

/** The page as it should be. What stands above the mark is kept. */
export async function freshPage(page) {
  const [kept] = readFileSync(page, 'utf8').split(MARK);
  return `${kept}${MARK}\n\n${await GENERATED[page]()}\n`;
}
