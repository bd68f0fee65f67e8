import type { Sql } from '../../store/database.js';
import { type Lesson, loadUses, markToLearn, saveUses, takeLessons, versionsOfUses } from '../../store/retrieval.js';
import type { Embedder, History, Retriever } from '../../tool-registry/retrieval/retriever.js';

interface Success {
  taskId: string;
  step: number;
  tool: string;
  query: string;
}

/** A worker's copy of one tenant's rows. */
interface Memory {
  history: History;
  versions: Map<string, string>;
  refreshed: Promise<void>;
}

const TENANTS_IN_MEMORY = 100;
const TOOLS_LOADED_AT_ONCE = 50;

/** A call is credited to the searches that brought its tool, and to the goal, which may then need no search next time. */
function successesOf({ taskId, goal, calls }: Lesson): Success[] {
  const searches = calls.filter(({ search }) => search);
  return calls.flatMap(({ step, tool }) => {
    const latest = searches.findLast((search) => search.step < step)?.step;
    const subGoals = searches.filter((search) => search.step === latest).map(({ search }) => search?.query);
    return [goal, subGoals.join('\n')].map((query) => ({ taskId, step, tool, query }));
  });
}

/** However often a task calls a tool for the same thing, it teaches that once. */
function distinct(successes: Success[]): Success[] {
  const isSame = (a: Success, b: Success): boolean => a.tool === b.tool && a.query === b.query;
  return successes.filter((success, at) => successes.findIndex((other) => isSame(success, other)) === at);
}

/** Learns from the rows of ended tasks when their tenant next searches, so that no call waits for it or fails by it. */
export class Learner {
  /** By tenant, with the most recently used last. */
  private readonly memories = new Map<string, Memory>();
  private readonly embedderId: string;

  constructor(
    private readonly sql: Sql,
    private readonly retriever: Retriever,
    embedder: Embedder | undefined,
  ) {
    this.embedderId = JSON.stringify([embedder?.provider, embedder?.modelId]);
  }

  /** The tenant's past use, for a task's search before `step`. */
  async historyFor({ id, tenant }: { id: string; tenant: string }, step: number): Promise<History> {
    if (step === 1) await Promise.all([markToLearn(this.sql, id), this.learn(tenant)]);
    const memory = this.memoryOf(tenant);
    // Refreshes run one at a time, or an older reading could be set over a newer one.
    const refresh = (): Promise<void> => this.refresh(tenant, memory);
    memory.refreshed = memory.refreshed.then(refresh, refresh);
    await memory.refreshed;
    return memory.history;
  }

  private async learn(tenant: string): Promise<void> {
    const lessons = await takeLessons(this.sql, tenant);
    const { uses } = await this.retriever.usesOf(lessons.flatMap((lesson) => distinct(successesOf(lesson))));
    if (uses.length > 0) await saveUses(this.sql, tenant, this.embedderId, uses);
  }

  private memoryOf(tenant: string): Memory {
    const { memories } = this;
    const memory = memories.get(tenant) ?? {
      history: this.retriever.newHistory(),
      versions: new Map(),
      refreshed: Promise.resolve(),
    };
    memories.delete(tenant);
    memories.set(tenant, memory);
    if (memories.size > TENANTS_IN_MEMORY) memories.delete(memories.keys().next().value as string);
    return memory;
  }

  /** Reads again only the tools whose uses have changed, by any worker or by `prune`. */
  private async refresh(tenant: string, memory: Memory): Promise<void> {
    const versions = await versionsOfUses(this.sql, tenant);
    const known = new Set([...memory.versions.keys(), ...versions.keys()]);
    const changed = [...known].filter((tool) => memory.versions.get(tool) !== versions.get(tool));
    while (changed.length > 0) {
      const tools = changed.splice(0, TOOLS_LOADED_AT_ONCE);
      const uses = await loadUses(this.sql, tenant, this.embedderId, tools);
      for (const tool of tools) {
        const own = uses.filter((use) => use.tool === tool);
        memory.history.set(tool, own);
      }
    }
    memory.versions = versions;
  }
}
