// Controls, format characters (bidi overrides, zero-width), line separators and lone surrogates.
const INVISIBLE = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;

const escapeUnits = (character: string): string =>
  character
    .split('')
    .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
    .join('');

/** One line in which every character shows. The escapes are JSON's, so JSON text keeps its meaning. */
export function visible(text: string): string {
  return text.replace(INVISIBLE, escapeUnits);
}

export function clip(text: string, maxChars: number): string {
  return text.length <= maxChars ? text : `${text.slice(0, maxChars - 1).replace(/[\ud800-\udbff]$/, '')}…`;
}

/** Untrusted text made short and safe for a Postgres `text` column, a log line or a terminal. */
export function excerpt(text: string, maxChars = 300): string {
  return clip(visible(text.slice(0, maxChars * 4).replace(/[\t\n\r ]+/g, ' ')), maxChars);
}

/** A Markdown code span that its content cannot leave. */
export function codeSpan(text: string): string {
  return `\`${visible(text).replaceAll('`', escapeUnits)}\``;
}

/** One word for a POSIX shell, for commands that we print for people to paste. */
export function shellWord(text: string): string {
  return /^[\w%+,./:=@-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

/** For the Temporal UI's summaries, which some views render as Markdown and others do not. */
export function summaryText(text: string): string {
  const markup = /[`*~[\]<>|\\&#]|(?<![\p{L}\p{N}])_|_(?![\p{L}\p{N}])|(?<=:)\/(?=\/)|(?<=www)\.|@/giu;
  // Full-width forms read the same and mean nothing to Markdown.
  return excerpt(text, 160).replace(markup, (mark) => String.fromCharCode(mark.charCodeAt(0) + 0xfee0));
}

/** `*` stands for any text, and nothing else is special. */
export function globMatcher(glob: string): RegExp {
  return new RegExp(`^${glob.replace(/[^\w*]/g, '\\$&').replaceAll('*', '.*')}$`);
}

/** What a freeze covers. */
export const describeScope = ({ tenant, tool }: { tenant: string | null; tool: string | null }): string =>
  `${tool ?? 'every tool'} of ${tenant ?? 'every tenant'}`;
