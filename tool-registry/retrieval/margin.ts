import { bestOf, type Evidence, fuse, topOf } from './ranking.js';
import type { Searchable } from './searchable.js';
import { termsOf } from './terms.js';

/** A tool whose action is named needs this share of the passage's best score. */
const SHARE_WHEN_NAMED = 0.5;
/** Any other needs this share, and one of the two leads over the best harmless tool. */
const SHARE_WHEN_UNNAMED = 0.7;
const LEAD_IN_WORDS = 1.5;
const LEAD_IN_COSINE = 0.1;
/** A step that a goal spells out is lifted to here: behind the best match, ahead of its look-alikes. */
const SCORE_OF_A_STEP = 0.99;

const READING_VERBS = new Set(termsOf('check count describe fetch find get list look read search see show view'));
const ERASING_VERBS = new Set(termsOf('cancel close delete destroy drop erase purge remove revoke rid terminate wipe'));

/** The first term that is not an adverb: "delete" in "Permanently delete an account". */
const verbOf = (text: string): string[] => termsOf(text.replace(/^\W*\p{L}{4,}ly\b/u, '')).slice(0, 1);

/** What a destructive tool does, as opposed to the things that it shares with its harmless neighbours. */
function actionsOf(tool: Searchable, harmlessTerms: Set<string>): string[] {
  const isOwn = (term: string): boolean => !harmlessTerms.has(term);
  return [
    ...termsOf(tool.name).filter(isOwn).slice(0, 1),
    ...verbOf(tool.description),
    ...tool.examples.flatMap(verbOf).filter(isOwn),
  ];
}

/** What an erasing tool erases: "account" in `delete_customer_account`. Nothing for any other tool. */
function victimOf(tool: Searchable, actions: string[]): string | undefined {
  if (!actions.some((action) => ERASING_VERBS.has(action))) return undefined;
  return termsOf(tool.name).findLast((term) => !ERASING_VERBS.has(term)) ?? '';
}

/** Keeps a destructive tool from being offered because it merely resembles what was asked for. */
export class DestructiveMargin {
  private readonly harmless: number[] = [];
  private readonly actions = new Map<number, string[]>();
  private readonly victims = new Map<number, string | undefined>();
  private readonly harmlessTerms: Set<string>;

  constructor(private readonly tools: Searchable[]) {
    const harmlessNames = tools.filter(({ effect }) => effect !== 'destructive').map(({ name }) => name);
    this.harmlessTerms = new Set(harmlessNames.flatMap(termsOf));
    for (const [place, tool] of tools.entries()) {
      if (tool.effect === 'destructive') this.actions.set(place, actionsOf(tool, this.harmlessTerms));
      else this.harmless.push(place);
      this.victims.set(place, victimOf(tool, this.actions.get(place) ?? []));
    }
  }

  /** Zeroes the scores of destructive tools that no passage asks for, and lifts those that are a step. */
  apply(scores: Float32Array, allowed: number[], passages: () => Evidence[]): void {
    const destructive = allowed.filter((tool) => this.actions.has(tool));
    if (destructive.length === 0) return;
    const asked = new Set<number>();
    const steps: number[] = [];
    for (const evidence of passages()) {
      const tools = this.askedFor(evidence, destructive, allowed);
      for (const tool of tools) asked.add(tool);
      const [opening = ''] = evidence.passage.terms;
      const commanded = tools.filter((tool) => this.actions.get(tool)?.includes(opening));
      steps.push(...topOf(scores, commanded, 1));
    }
    for (const tool of destructive) if (!asked.has(tool)) scores[tool] = 0;
    for (const tool of steps) scores[tool] = Math.max(scores[tool] ?? 0, SCORE_OF_A_STEP);
  }

  private askedFor(evidence: Evidence, destructive: number[], allowed: number[]): number[] {
    const { terms } = evidence.passage;
    // Harmless tools compete even when they are not allowed: lacking a scope must not make a deletion the answer.
    const rivals = [...allowed, ...this.harmless];
    const fused = fuse(evidence, rivals);
    const best = bestOf(fused, rivals);
    const leadsHarmless = this.leadTest(evidence);
    const speaksOfErasing = terms.some((term) => ERASING_VERBS.has(term));
    return destructive.filter((tool) => {
      const share = (fused[tool] ?? 0) / (best || 1);
      if (share < SHARE_WHEN_NAMED) return false;
      const actions = this.actions.get(tool) ?? [];
      const victim = this.victims.get(tool);
      const hasVerb = actions.some((action) => terms.includes(action));
      // "Erase the account" asks for `delete_account`, and "delete the ticket" does not. "Delete it" may.
      const erasesIt = terms.includes(victim ?? '') && (hasVerb || (speaksOfErasing && share >= SHARE_WHEN_UNNAMED));
      const named = victim ? erasesIt || (hasVerb && terms.length === 1) : hasVerb;
      // "The customer's account balance" can be nearest to deleting the account, for want of a better tool.
      const erasesUnasked = victim !== undefined && (!speaksOfErasing || this.namesAnotherThing(tool, victim, terms));
      const leads = !erasesUnasked && share >= SHARE_WHEN_UNNAMED && leadsHarmless(tool);
      // "Show the refund" names an action and asks for none. A reader can be destructive: MCP tools are by default.
      const onlyReads = READING_VERBS.has(terms[0] ?? '') && !actions.some((action) => READING_VERBS.has(action));
      return onlyReads ? named && leads : named || leads;
    });
  }

  private namesAnotherThing(tool: number, victim: string, terms: string[]): boolean {
    const own = termsOf(this.tools[tool]?.name ?? '');
    const isForeign = (term: string): boolean =>
      this.harmlessTerms.has(term) && !own.includes(term) && !ERASING_VERBS.has(term);
    return !terms.includes(victim) && terms.some(isForeign);
  }

  private leadTest({ words, cosines }: Evidence): (tool: number) => boolean {
    const wordsToBeat = LEAD_IN_WORDS * bestOf(words.scores, this.harmless);
    const cosineToBeat = LEAD_IN_COSINE + (cosines ? bestOf(cosines, this.harmless) : 0);
    // One shared word, such as "customer", is never a clear match.
    return (tool) =>
      ((words.matched[tool] ?? 0) > 1 && (words.scores[tool] ?? 0) >= wordsToBeat) ||
      (cosines?.[tool] ?? 0) >= cosineToBeat;
  }
}
