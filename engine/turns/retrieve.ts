import type { Agent } from '../../config/agents.js';
import { FIND_TOOLS } from '../../protocol/built-ins.js';
import type { Activities } from '../../protocol/messages.js';
import type { CallResult } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import { finishCall } from '../../store/calls.js';
import { saveOffer, type Task, withTask } from '../../store/tasks.js';
import { callsOfStep, loadTranscript } from '../../store/transcript.js';
import type { LoopServices } from '../services.js';
import { BUILT_INS, mayUse, toolsFor, usableTools } from './offer.js';

const NAMES_SUGGESTED = 40;

/** Each list's best first, so that every query gets a share of the few places. */
function interleave(lists: string[][]): string[] {
  const ranked = lists.flatMap((list) => list.map((name, rank) => ({ name, rank })));
  return [...new Set(ranked.sort((a, b) => a.rank - b.rank).map(({ name }) => name))];
}

function whyWithheld(names: string[]): string {
  return `Withheld as destructive and not clearly asked for: ${names.join(', ')}. If the task needs one, search for its name alone.`;
}

function nowOffered(tools: string[], withheld: string[]): CallResult {
  const data = { nowOffered: tools.filter((name) => !BUILT_INS.has(name)) };
  return { status: 'ok', data, ...(withheld.length > 0 && { message: whyWithheld(withheld) }) };
}

function nothingFound(agent: Agent, { scopes }: Task, withheld: string[]): CallResult {
  const names = usableTools(agent, scopes, NAMES_SUGGESTED).map(({ name }) => name);
  const advice = `No tool matches. Search again in other words, or by a name such as: ${names.join(', ')}.`;
  return { status: 'empty', message: withheld.length > 0 ? `${advice} ${whyWithheld(withheld)}` : advice };
}

/** Chooses the tools for the active sub-goal, and answers the last turn's `find_tools` calls. No result enters a query. */
export const retrieve =
  ({ database, agents, retriever, learner, log }: LoopServices): Activities['retrieve'] =>
  async ({ taskId, step }) => {
    const { task, calls } = await loadTranscript(database.sql, taskId);
    const agent = agents.get(task.agent);
    const standing = task.offer ?? { query: task.goal, tools: [] };
    if (!agent || task.offerStep >= step || step !== task.steps + 1)
      return { ...standing, query: excerpt(standing.query) };

    const last = step > 1 ? await callsOfStep(database.sql, taskId, step - 1) : [];
    const searches = last.filter(({ tool, status }) => tool === FIND_TOOLS && status === null);
    const empty = last.flatMap(({ tool, status }) => (status === 'empty' && agent.tools.get(tool)) || []);
    const subGoals = searches.map(({ args }) => String(args?.query));
    // When a tool has found nothing, the search is for similar tools that serve the same sub-goal.
    const alternatives = empty.map(({ description }) => `${description}\n${standing.query}`);
    const queries = [subGoals, alternatives, [standing.query]].find((list) => list.length > 0) ?? [];

    const allow = (name: string): boolean => mayUse(agent, task.scopes, name);
    const options = { limit: agent.maxTools, allow, history: await learner?.historyFor(task, step) };
    const found = await Promise.all(queries.map((query) => retriever.search(query, options)));
    const matches = interleave(found.map((result) => result.matches.map(({ name }) => name)));
    const offer = matches.length > 0 ? { query: subGoals.join('\n') || standing.query, tools: matches } : standing;

    const paging = calls.some(({ paged }) => paged);
    const tools = toolsFor(agent, task.scopes, offer.tools, paging).map(({ name }) => name);
    const withheld = interleave(found.map((each) => each.withheld ?? [])).filter((name) => !tools.includes(name));
    const result = matches.length > 0 ? nowOffered(tools, withheld) : nothingFound(agent, task, withheld);
    if (searches.length === 0) await saveOffer(database.sql, taskId, step, offer);
    else {
      await withTask(database, taskId, async ({ sql }) => {
        await saveOffer(sql, taskId, step, offer);
        for (const { key } of searches) await finishCall(sql, key, result);
      });
    }

    const degraded = found.find((result) => result.degraded)?.degraded;
    if (degraded) log.warn({ taskId, tenant: task.tenant, step, cause: degraded }, 'Retrieval was lexical only.');
    return { query: excerpt(offer.query), tools, degraded };
  };
