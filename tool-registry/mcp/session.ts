import { setTimeout as sleep } from 'node:timers/promises';
import {
  type CallToolRequest,
  Client,
  ProtocolError,
  ProtocolErrorCode,
  type Request,
  SdkHttpError,
  StreamableHTTPClientTransport,
  type Tool,
  type Transport,
} from '@modelcontextprotocol/client';
import { z } from 'zod';
import { TurnedAway } from './transport.js';

const HANDSHAKE_MS = 30_000;
const PING_MS = 10_000;
const GOODBYE_MS = 1000;

/** The first revision with no handshake, no sessions and no ping. */
const STATELESS_REVISION = '2026-07-28';

interface Bounds {
  timeout: number;
  signal?: AbortSignal;
}

const refusesHandshake = (error: unknown): boolean =>
  error instanceof ProtocolError ||
  ((error instanceof SdkHttpError || error instanceof TurnedAway) && [400, 404].includes(error.status));

function clientFor(mode: 'legacy' | { pin: string }): Client {
  // The SDK would answer a request for input by sending the call again.
  const options = { versionNegotiation: { mode }, inputRequired: { autoFulfill: false } };
  return new Client({ name: 'countersign', version: '1' }, options);
}

/** One agreement with a server on a revision of the protocol, and the requests made under it. */
export class Session {
  readonly opened: Promise<void>;
  private client = clientFor('legacy');
  private readonly inFlight = new Set<Promise<unknown>>();
  private transport: Transport | undefined;
  private closing: Promise<void> | undefined;

  constructor(private readonly createTransport: () => Transport) {
    this.opened = this.open();
  }

  /** The SDK's typed calls would refuse a whole list over one odd tool, so callers check the result themselves. */
  request(request: Request, bounds: Bounds): Promise<unknown> {
    return this.track(this.client.request(request, z.unknown(), bounds));
  }

  call(params: CallToolRequest['params'], inputSchema: unknown, bounds: Bounds): Promise<unknown> {
    if (!this.isStateless) return this.request({ method: 'tools/call', params }, bounds);
    // The SDK copies arguments marked `x-mcp-header` into headers. With no definition, it might also send twice.
    const toolDefinition = { name: params.name, inputSchema } as Tool;
    return this.track(this.client.callTool(params, { ...bounds, toolDefinition }));
  }

  /** Throws when the server is there but turns us away, since a new session would fare no better. */
  async isAlive(): Promise<boolean> {
    try {
      await this.request({ method: this.isStateless ? 'server/discover' : 'ping' }, { timeout: PING_MS });
      return true;
    } catch (error) {
      if (error instanceof TurnedAway && error.status !== 404) throw error;
      return !this.isStateless && error instanceof ProtocolError && error.code === ProtocolErrorCode.MethodNotFound;
    }
  }

  /** A server may only be busy, and closing under its mutations would make their outcomes unknown. */
  async closeWhenIdle(): Promise<void> {
    while (this.inFlight.size > 0) await Promise.allSettled(this.inFlight);
    await this.close();
  }

  close(): Promise<void> {
    this.closing ??= this.sayGoodbye().then(() => this.transport?.close());
    return this.closing;
  }

  private get isStateless(): boolean {
    return this.client.getProtocolEra() === 'modern';
  }

  /** The handshake goes first, because an older server may crash or fall silent at any other opening. */
  private async open(): Promise<void> {
    try {
      await this.connect();
    } catch (refusal) {
      if (!refusesHandshake(refusal)) throw refusal;
      await this.transport?.close();
      if (this.closing) throw refusal;
      this.client = clientFor({ pin: STATELESS_REVISION });
      await this.connect().catch(() => Promise.reject(refusal));
    }
  }

  private connect(): Promise<void> {
    this.transport = this.createTransport();
    return this.client.connect(this.transport, { timeout: HANDSHAKE_MS });
  }

  private track(answer: Promise<unknown>): Promise<unknown> {
    this.inFlight.add(answer);
    return answer.finally(() => this.inFlight.delete(answer));
  }

  private async sayGoodbye(): Promise<void> {
    if (!(this.transport instanceof StreamableHTTPClientTransport)) return;
    // A courtesy: a server that misses it expires the session itself.
    await Promise.race([this.transport.terminateSession().catch(() => {}), sleep(GOODBYE_MS, null, { ref: false })]);
  }
}
