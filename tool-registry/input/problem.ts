import { excerpt } from '../../protocol/text.js';

export type Path = readonly PropertyKey[];

export interface Issue {
  path: Path;
  message: string;
}

const ISSUES_NAMED = 10;

/** Such as `lines[0].amount`. */
export function pathText(path: Path): string {
  const steps = path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`));
  return excerpt(steps.join('').replace(/^\./, ''), 200);
}

/** One line for the model or the caller to act on. */
export function describeIssues(issues: Issue[]): string {
  const lines = new Set(issues.map(({ path, message }) => `${pathText(path) || 'the value'}: ${excerpt(message)}`));
  const rest = lines.size > ISSUES_NAMED ? [`and ${lines.size - ISSUES_NAMED} more`] : [];
  return [...[...lines].slice(0, ISSUES_NAMED), ...rest].join('; ');
}
