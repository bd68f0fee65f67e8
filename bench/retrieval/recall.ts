import MiniSearch from 'minisearch';
import { historyOf, type LabelledQuery } from '../../tool-registry/retrieval/evaluate.js';
import { createRetriever, type Embedder, type Retriever } from '../../tool-registry/retrieval/retriever.js';
import { count, type DataSet, inTurn, percent, printTable } from './sets.js';

/** One tool that one query needs. A query's tools share a weight of 1. */
interface Outcome {
  tool: string;
  place: number;
  weight: number;
}

const FOLDS = 10;
const EXAMPLES_A_TOOL = 5;
const folds = [...Array(FOLDS).keys()];

/** Settings were chosen on the even folds, which are therefore never reported. */
const isReported = (line: number): boolean => line % 2 === 1;

const outcomesOf = (expected: string[], found: string[]): Outcome[] =>
  expected.map((tool) => ({ tool, place: found.indexOf(tool), weight: 1 / expected.length }));

function recallAt(limit: number, outcomes: Outcome[]): number {
  const weightOf = (some: Outcome[]): number => some.reduce((sum, { weight }) => sum + weight, 0);
  return weightOf(outcomes.filter(({ place }) => place >= 0 && place < limit)) / weightOf(outcomes);
}

const recalls = (outcomes: Outcome[]): string => [1, 4, 5].map((at) => percent(recallAt(at, outcomes))).join(' / ');

function change(before: Outcome[], after: Outcome[]): string {
  const signed = new Intl.NumberFormat('en', { signDisplay: 'exceptZero', minimumFractionDigits: 1 });
  return [4, 5].map((at) => signed.format(Number(percent(recallAt(at, after) - recallAt(at, before))))).join(' / ');
}

async function search(retriever: Retriever, queries: LabelledQuery[], past: LabelledQuery[] = []): Promise<Outcome[]> {
  const history = await historyOf(retriever, past);
  const outcomes = await inTurn(queries, async ({ query, expected }) => {
    const { matches, degraded } = await retriever.search(query, { limit: 5, history });
    if (degraded) throw new Error(degraded);
    return outcomesOf(
      expected,
      matches.map(({ name }) => name),
    );
  });
  return outcomes.flat();
}

/** Each reported fold is searched with the nine others as its past. */
async function crossValidate(retriever: Retriever, queries: LabelledQuery[], past = queries): Promise<Outcome[]> {
  const outcomes = await inTurn(folds.filter(isReported), (fold) => {
    const isInFold = (_: unknown, line: number): boolean => line % FOLDS === fold;
    return search(
      retriever,
      queries.filter(isInFold),
      past.filter((query, line) => !isInFold(query, line)),
    );
  });
  return outcomes.flat();
}

/** A tenth of each fold is credited to its best wrong match, which is the mistake that a model would make. */
function withMistakes(retriever: Retriever, queries: LabelledQuery[]): Promise<LabelledQuery[]> {
  return inTurn([...queries.entries()], async ([line, { query, expected }]) => {
    if (Math.floor(line / FOLDS) % 10 > 0) return { query, expected };
    const { matches } = await retriever.search(query, { limit: 1, allow: (name) => !expected.includes(name) });
    return { query, expected: matches.map(({ name }) => name) };
  });
}

/** Each tenth of the tools in turn has no past use, while the others have all of theirs. */
async function asNewTools(retriever: Retriever, { tools, queries }: DataSet): Promise<Outcome[]> {
  const outcomes = await inTurn(folds, async (fold) => {
    const fresh = new Set(tools.filter((_, line) => line % FOLDS === fold).map(({ name }) => name));
    const needsOne = ({ expected }: LabelledQuery): boolean => expected.some((name) => fresh.has(name));
    const asked = queries.filter((query, line) => isReported(line) && needsOne(query));
    const found = await search(
      retriever,
      asked,
      queries.filter((query) => !needsOne(query)),
    );
    return found.filter(({ tool }) => fresh.has(tool));
  });
  return outcomes.flat();
}

/** Every second tool gets its first few queries of the even folds. */
function withExamples({ tools, queries }: DataSet): DataSet['tools'] {
  const unreported = queries.filter((_, line) => !isReported(line));
  return tools.map((tool, line) => {
    const own = line % 2 === 0 ? unreported.filter(({ expected }) => expected.includes(tool.name)) : [];
    return { ...tool, examples: own.slice(0, EXAMPLES_A_TOOL).map(({ query }) => query) };
  });
}

type Column = Record<'recalls' | 'changes', [label: string, figures: string][]>;

async function measure(set: DataSet, embedder: Embedder | undefined): Promise<Column> {
  const { tools, queries } = set;
  const kind = embedder ? 'Hybrid' : 'Lexical';
  const reported = queries.filter((_, line) => isReported(line));
  const retrieverOf = (catalog: DataSet['tools']): Promise<Retriever> =>
    createRetriever(catalog, { embedder, patient: true });
  const retriever = await retrieverOf(tools);
  const plain = await search(retriever, reported);
  const withDestructive = async (every: number): Promise<Outcome[]> => {
    const marked = tools.map((tool, line) => (line % every === 0 ? { ...tool, effect: 'destructive' as const } : tool));
    return search(await retrieverOf(marked), reported);
  };
  const mistaken = await withMistakes(retriever, queries);
  const exemplified = withExamples(set);
  const besideExamples = await search(await retrieverOf(exemplified), reported);
  const bare = new Set(exemplified.filter(({ examples }) => examples.length === 0).map(({ name }) => name));
  const ofBare = (outcomes: Outcome[]): Outcome[] => outcomes.filter(({ tool }) => bare.has(tool));
  return {
    recalls: [
      [kind, recalls(plain)],
      [`${kind}, with past use`, recalls(await crossValidate(retriever, queries))],
      [`${kind}, a tenth of it wrong`, recalls(await crossValidate(retriever, queries, mistaken))],
    ],
    changes: [
      [`${kind}: every tool destructive`, change(plain, await withDestructive(1))],
      [`${kind}: every fourth tool destructive`, change(plain, await withDestructive(4))],
      [`${kind}: a new tool among used ones`, change(plain, await asNewTools(retriever, set))],
      [`${kind}: examples on half, all tools`, change(plain, besideExamples)],
      [`${kind}: examples on half, tools with none`, change(ofBare(plain), ofBare(besideExamples))],
    ],
  };
}

function baseline({ tools, queries }: DataSet): string {
  const index = new MiniSearch({ idField: 'name', fields: ['name', 'description'] });
  index.addAll(tools);
  const reported = queries.filter((_, line) => isReported(line));
  return recalls(
    reported.flatMap(({ query, expected }) =>
      outcomesOf(
        expected,
        index.search(query).map(({ id }) => id),
      ),
    ),
  );
}

export async function printRecall(sets: DataSet[], embedder: Embedder): Promise<void> {
  const byKind = await inTurn([undefined, embedder], (each) => inTurn(sets, (set) => measure(set, each)));
  const rowsOf = (table: keyof Column): string[][] =>
    byKind.flatMap((columns) =>
      (columns[0]?.[table] ?? []).map(([label], row) => [label, ...columns.map((each) => each[table][row]?.[1] ?? '')]),
    );
  printTable(
    ['Recall@1 / 4 / 5, %', ...sets.map(({ title, tools }) => `${title}, ${count(tools.length)} tools`)],
    [['MiniSearch defaults', ...sets.map(baseline)], ...rowsOf('recalls')],
  );
  printTable(['Change in Recall@4 / 5, points', ...sets.map(({ title }) => title)], rowsOf('changes'));
}
