import type { History } from './history.js';
import type { LexicalIndex } from './lexical.js';
import { clausesOf } from './query.js';
import { type Evidence, sharesOfBest, topOf } from './ranking.js';
import type { Searchable } from './searchable.js';
import { termsOf } from './terms.js';

/** A tool with this share of the best match's score is too close to call. */
const CLOSE = 0.6;

/** How the tools compare for one passage, by their own text alone: past use must not make a deletion of an archiving. */
interface Contest {
  shares: Float32Array;
  /** The passage's terms that its best match has, and those that it lacks. */
  answered: string[];
  unanswered: string[];
}

interface Verdicts {
  mayOffer(tool: number): boolean;
  /** For each clause that opens with what some destructive tools do, those that match it closely. */
  steps: number[][];
}

/** What a destructive tool does: the word that opens its description, or a first word that no harmless name has. */
function actionsOf(tool: Searchable, harmlessTerms: Set<string>): Set<string> {
  const isOwn = (term: string): boolean => !harmlessTerms.has(term);
  const openingOf = (text: string): string[] => termsOf(text).slice(0, 1);
  return new Set([
    ...termsOf(tool.name).filter(isOwn).slice(0, 1),
    ...openingOf(tool.description),
    ...tool.examples.flatMap(openingOf).filter(isOwn),
  ]);
}

/** Withholds a destructive tool that only echoes a much better match. A signature, not this, keeps it from running. */
export class DestructiveMargin {
  private readonly harmless: number[];
  private readonly toolsByAction = new Map<string, Set<number>>();

  constructor(
    private readonly tools: Searchable[],
    private readonly lexical: LexicalIndex,
  ) {
    this.harmless = [...tools.keys()].filter((tool) => !this.isDestructive(tool));
    const harmlessTerms = new Set(this.harmless.flatMap((tool) => termsOf(tools[tool]?.name ?? '')));
    for (const [place, tool] of tools.entries()) {
      for (const action of this.isDestructive(place) ? actionsOf(tool, harmlessTerms) : []) {
        this.toolsByAction.set(action, (this.toolsByAction.get(action) ?? new Set<number>()).add(place));
      }
    }
  }

  /** `plain` is the evidence of the whole query, and then of its sentences. */
  judge(plain: Evidence[], allowed: number[], history: History): Verdicts {
    if (this.harmless.length === this.tools.length) return { mayOffer: () => true, steps: [] };
    const { lexical } = this;
    const clauses = clausesOf((plain[0] as Evidence).passage);
    // Harmless tools compete even when they are not allowed: lacking a scope must not make a deletion the answer.
    const rivals = allowed.length === this.tools.length ? allowed : [...allowed, ...this.harmless];
    const byClause = clauses.map((passage) =>
      this.contestOf({ passage, words: lexical.score(passage.terms), cosines: undefined }, rivals),
    );
    const contests = [...plain.map((evidence) => this.contestOf(evidence, rivals)), ...byClause];

    const isClose = (tool: number, { shares }: Contest): boolean => (shares[tool] ?? 0) >= CLOSE;
    const holdsItsOwn = (tool: number, contest: Contest): boolean =>
      isClose(tool, contest) ||
      contest.unanswered.some((term) => lexical.holds(tool, term) || history.holds(tool, term)) ||
      (contest.answered.length > 0 && contest.answered.every((term) => lexical.holds(tool, term)));

    return {
      mayOffer: (tool) => !this.isDestructive(tool) || contests.some((contest) => holdsItsOwn(tool, contest)),
      steps: clauses.map(({ terms: [opening = ''] }, at) => {
        const contest = byClause[at] as Contest;
        const named = this.toolsByAction.get(opening);
        // A verb that only its examples have earns a tool no share.
        const fits = (tool: number): boolean => isClose(tool, contest) || !lexical.holds(tool, opening);
        return named ? allowed.filter((tool) => named.has(tool) && fits(tool)) : [];
      }),
    };
  }

  private contestOf(evidence: Evidence, rivals: number[]): Contest {
    const shares = sharesOfBest(evidence, rivals);
    const [best = -1] = topOf(shares, rivals, 1);
    const { terms } = evidence.passage;
    const answered = terms.filter((term) => this.lexical.holds(best, term));
    return { shares, answered, unanswered: terms.filter((term) => !answered.includes(term)) };
  }

  private isDestructive(tool: number): boolean {
    return this.tools[tool]?.effect === 'destructive';
  }
}
