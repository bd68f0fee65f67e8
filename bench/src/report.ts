export interface Report {
  figures: object;
  /** Ours over theirs. */
  ratios?: Partial<Record<keyof typeof TARGETS | 'cpuVsTemporalAi', number>>;
  markdown: string;
}

const TARGETS = {
  neighbourVsQuiet: { label: "Another tenant's job beside a run, over its time alone", most: 3 },
  queuedNeighbourVsQuiet: { label: 'The same, behind a queued file', most: 3 },
  signatureVsFloor: { label: "A batch's signature, over the floor", most: 2 },
  inboxLargeVsSmall: { label: "The inbox's first page at 10,000 requests, over 100", most: 2 },
  directVsAgent: { label: 'Direct calls a second, over jobs', least: 3 },
  throughputVsFloor: { label: 'Tasks a second, over the floor', least: 0.8 },
  throughputVsTemporalAi: { label: "Tasks a second, over Temporal's AI SDK integration", least: 1.5 },
  latencyVsFloor: { label: 'p50 latency, over the floor', most: 1.35 },
  memoryVsTemporalAi: { label: "Peak worker memory, over Temporal's AI SDK integration", most: 0.6 },
  historyVsTemporalAi: { label: "History of a long task, over Temporal's AI SDK integration", most: 1 / 25 },
  promptVsPeers: { label: 'Prompt bytes a turn with 200 tools, over the smallest peer', most: 1 / 20 },
};

export const MB = 1e6;

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const at = (index: number): number => sorted[index] ?? Number.NaN;
  return (at(Math.floor((sorted.length - 1) / 2)) + at(Math.floor(sorted.length / 2))) / 2;
}

/** Whole numbers in full, and others to three digits or to the unit. */
export function figure(value: number): string {
  const whole = Number.isInteger(value) || value >= 100;
  return value.toLocaleString('en', whole ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
}

export function table(title: string, head: string[], rows: (string | number)[][]): string {
  const lines = [head, head.map((_, column) => (column ? '--:' : '---')), ...rows].map(
    (cells) => `| ${cells.map((cell) => (typeof cell === 'number' ? figure(cell) : cell)).join(' | ')} |`,
  );
  return `### ${title}\n\n${lines.join('\n')}`;
}

export function targetsTable(ratios: Record<string, number>): string {
  const rows = Object.entries(TARGETS).flatMap(([name, target]) => {
    const ratio = ratios[name];
    if (ratio === undefined) return [];
    const [bound, met] =
      'least' in target
        ? [`${target.least} or more`, ratio >= target.least]
        : [`${target.most} or less`, ratio <= target.most];
    return [[target.label, ratio, bound, met ? 'met' : 'missed']];
  });
  return rows.length ? table('Targets', ['Countersign', 'Ratio', 'Target', 'Result'], rows) : '';
}
