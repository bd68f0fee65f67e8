export interface Report {
  figures: object;
  /** Ours over theirs. */
  ratios?: Partial<Record<keyof typeof TARGETS, number>>;
  markdown: string;
}

const TARGETS = {
  runVsDbos: { label: 'Signed payments a second in a run, over DBOS', least: 2 },
  runVsSingle: { label: 'The same, over signed direct calls that are started singly', least: 20 },
  signingLargeVsSmall: { label: "The approver's wait for the run, over one of 100", most: 10 },
  neighbourVsQuiet: { label: "Another tenant's task beside a run, over its time alone", most: 3 },
  throughputVsTemporalAi: { label: "Agents' tasks a second, over Temporal's AI SDK integration", least: 1.3 },
  throughputVsFloor: { label: 'The same, over the floor', least: 0.75 },
  memoryVsSmallestPeer: { label: "Peak worker memory, over the smallest peer's", most: 0.8 },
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
