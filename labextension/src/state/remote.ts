/** A value that is loaded from a server, and kept while no view shows it. */

import { messageOf } from '../rpc';

export class Remote<Value> {
  private loaded: { key: string; value: Value | null; failure: string | null } | null = null;
  private lastRequestId = 0;

  constructor(
    private readonly fetch: () => Promise<Value>,
    private readonly onChange: () => void,
    /** Names what `fetch` asks for now. What was loaded under another key is not shown. */
    readonly key: () => string = () => '',
  ) {}

  /** Null until it has been loaded, so that a list which could not be loaded never reads as empty. */
  get value(): Value | null {
    return this.loaded?.key === this.key() ? this.loaded.value : null;
  }

  /** Why the last request failed. While there is a reason, the value may be out of date. */
  get failure(): string | null {
    return this.loaded?.key === this.key() ? this.loaded.failure : null;
  }

  /** Take a value that is known to be current. The replies to earlier requests are dropped. */
  set(value: Value | null): void {
    this.lastRequestId++;
    this.loaded = { key: this.key(), value, failure: null };
    this.onChange();
  }

  /** Load the value. An error is kept in `failure`, and thrown too, for `poll` to try again. */
  readonly load = async (): Promise<void> => {
    const requestId = ++this.lastRequestId;
    const key = this.key();
    const keep = (value: Value | null, failure: string | null) => {
      if (requestId === this.lastRequestId) {
        this.loaded = { key, value, failure };
        this.onChange();
      }
    };
    try {
      keep(await this.fetch(), null);
    } catch (error) {
      keep(this.value, messageOf(error));
      throw error;
    }
  };

  /** As `load`, but never throws. */
  refresh(): Promise<void> {
    return this.load().catch(() => undefined);
  }
}
