import type { History } from './history.js';
import type { LexicalIndex } from './lexical.js';
import { type Evidence, sharesOfBest, topOf } from './ranking.js';
import type { Searchable } from './searchable.js';
import { clausesOf, type Passage, termsOf } from './terms.js';

/** A tool with this share of the best match's score is too close to call. */
const CLOSE = 0.6;

interface Verdicts {
  mayOffer(tool: number): boolean;
  /** For each clause such as "pay it", the destructive tools that it spells out. */
  steps: number[][];
}

type Holds = (tool: number, term: string) => boolean;

const openingOf = (text: string): string[] => termsOf(text).slice(0, 1);

/** The destructive tools by what they do: a first word of their texts that sets them apart from the harmless ones. */
function byAction(tools: Searchable[]): Map<string, Set<number>> {
  const harmless = tools.filter(({ effect }) => effect !== 'destructive');
  const inNames = new Set(harmless.flatMap(({ name }) => termsOf(name)));
  const openings = new Set(harmless.flatMap(({ description }) => openingOf(description)));
  const found = new Map<string, Set<number>>();
  for (const [tool, { effect, name, description, examples }] of tools.entries()) {
    if (effect !== 'destructive') continue;
    const ownWords = termsOf(name).filter((term) => !inNames.has(term));
    const actions = [...ownWords.slice(0, 1), ...[description, ...examples].flatMap(openingOf)];
    for (const action of actions.filter((term) => !openings.has(term))) {
      found.set(action, (found.get(action) ?? new Set<number>()).add(tool));
    }
  }
  return found;
}

/**
 * Withholds a destructive tool that only echoes a much better match. What keeps such a tool from running is its
 * signature, and not this margin.
 */
export class DestructiveMargin {
  private readonly harmless: Set<number>;
  private readonly toolsByAction: Map<string, Set<number>>;

  constructor(
    tools: Searchable[],
    private readonly lexical: LexicalIndex,
  ) {
    this.harmless = new Set([...tools.keys()].filter((tool) => tools[tool]?.effect !== 'destructive'));
    this.toolsByAction = byAction(tools);
  }

  /** `plain` is the evidence of the whole query and then of its sentences, by the tools' own text alone. */
  judge(plain: Evidence[], allowed: number[], history: History): Verdicts {
    const { lexical, harmless } = this;
    if (harmless.size === lexical.size) return { mayOffer: () => true, steps: [] };
    const holds: Holds = (tool, term) => lexical.holds(tool, term) || history.holds(tool, term);
    // Harmless tools compete even when they are not allowed: lacking a scope must not make a deletion the answer.
    const rivals = allowed.length === lexical.size ? allowed : [...new Set([...allowed, ...harmless])];
    const tests = plain.map((evidence) => this.holdsItsOwn(evidence, rivals, holds));
    const steps = clausesOf((plain[0] as Evidence).passage).map((clause) => this.spelledOut(clause, allowed, holds));
    const ofSteps = new Set(steps.flat());
    return { steps, mayOffer: (tool) => harmless.has(tool) || ofSteps.has(tool) || tests.some((test) => test(tool)) };
  }

  /** A tool is no echo if it is close to the best match, or has a word that the best lacks, or all that it has. */
  private holdsItsOwn(evidence: Evidence, rivals: number[], holds: Holds): (tool: number) => boolean {
    const shares = sharesOfBest(evidence, rivals);
    const [best = -1] = topOf(shares, rivals, 1);
    const { terms } = evidence.passage;
    const answered = terms.filter((term) => this.lexical.holds(best, term));
    const unanswered = terms.filter((term) => !answered.includes(term));
    return (tool) =>
      (shares[tool] ?? 0) >= CLOSE ||
      unanswered.some((term) => holds(tool, term)) ||
      // Past use does not count here, or one task that archived and deleted would make every archiving a deletion.
      (answered.length > 0 && answered.every((term) => this.lexical.holds(tool, term)));
  }

  /** The tools whose action opens the clause, and that have each of its other words that any tool has. */
  private spelledOut({ terms: [action = '', ...rest] }: Passage, allowed: number[], holds: Holds): number[] {
    const doers = this.toolsByAction.get(action);
    if (!doers) return [];
    const known = rest.filter((term) => this.lexical.postingsFor(term).tools.length > 0);
    return allowed.filter((tool) => doers.has(tool) && known.every((term) => holds(tool, term)));
  }
}
