// `npm run docs` brings the generated parts of the manual up to the code.
import { writeFileSync } from 'node:fs';
import { freshPage, GENERATED } from './generated.js';

for (const page of Object.keys(GENERATED)) writeFileSync(page, await freshPage(page));
