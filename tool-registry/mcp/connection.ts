import { messageOf } from '../../protocol/errors.js';
import type { Logger } from '../../protocol/log.js';
import { type Redact, redactorFor } from './redact.js';
import type { McpServer } from './server.js';
import { Session } from './session.js';
import { createTransport } from './transport.js';

/** The way to one server, which outlives its sessions. */
export class Connection {
  readonly redact: Redact;
  private readonly sessions = new Set<Session>();
  private current: Session | undefined;
  private closed = false;

  constructor(
    readonly server: McpServer,
    readonly log: Logger,
  ) {
    this.redact = redactorFor(server);
  }

  /**
   * A session whose server has just answered. Finding a dead server here, before a mutation is sent,
   * is what keeps a restart or an outage from becoming an unknown outcome.
   */
  async ready(): Promise<Session> {
    const last = this.current;
    if (last) {
      await last.opened;
      // Another call may retire the session while this one waits for its ping.
      if ((await last.isAlive()) && this.current === last) return last;
      this.retire(last);
    }
    if (this.closed) throw new Error('the connection is closed');
    this.current ??= this.open();
    const session = this.current;
    await session.opened;
    return session;
  }

  /** One line with no secret in it. `fetch` keeps the real reason in its error's cause. */
  explain(error: unknown): string {
    const causes = error instanceof Error && error.cause ? [error, error.cause] : [error];
    return this.redact(causes.map(messageOf).join(': '));
  }

  async close(): Promise<void> {
    this.closed = true;
    this.current = undefined;
    await Promise.all([...this.sessions].map((session) => session.close()));
  }

  private open(): Session {
    const onStderr = (line: string): void =>
      this.log.info({ server: this.server.name, line: this.redact(line) }, 'An MCP server wrote to stderr');
    const session = new Session(createTransport(this.server, onStderr));
    this.sessions.add(session);
    session.opened.catch(() => this.retire(session));
    return session;
  }

  private retire(session: Session): void {
    if (this.current === session) this.current = undefined;
    void session.closeWhenIdle().then(() => this.sessions.delete(session));
  }
}
