// Prints its tables of bench/README.md. Usage: npm start -- DATA_FOLDER [MODEL]
import { cpus } from 'node:os';
import { resolve } from 'node:path';
import { localEmbedder } from '../../tool-registry/retrieval/local-embedder.js';
import { printCosts, printTokens } from './cost.js';
import { printRecall } from './recall.js';
import { type DataSet, FOLDERS, loadSets, remembering } from './sets.js';

const [data, model = 'Xenova/all-MiniLM-L6-v2'] = process.argv.slice(2);
if (!data) throw new Error(`Name the folder that holds ${Object.values(FOLDERS).join(', ')}.`);

console.log(`${cpus()[0]?.model}, ${cpus().length} cores, Node ${process.versions.node}, ${model}\n`);
const sets = await loadSets(resolve(process.env.INIT_CWD ?? '.', data));
const embedder = remembering(localEmbedder(model));

await printRecall(sets, embedder);
await printCosts(sets[0] as DataSet, embedder);
await printTokens(sets);
