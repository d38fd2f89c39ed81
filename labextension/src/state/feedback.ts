/** What the sidebar tells the user about their actions: which are under way, and how the last one ended. */

import { Notification } from '@jupyterlab/apputils';

import type { Package, Preview, Submission, Verdict } from '../protocol';
import { messageOf } from '../rpc';

/** An action that takes time, and whose button is disabled meanwhile. */
export type Action =
  'run' | 'cancel' | 'compile' | 'submit' | 'verify' | 'preview' | 'sweep' | 'report' | 'restore';

/** The result of the user's last action, which a banner shows. */
export type Message =
  | { kind: 'error' | 'note'; text: string }
  | { kind: 'edited'; text: string }
  | { kind: 'compiled'; result: Package }
  | { kind: 'submitted'; result: Submission; remarks?: string[] }
  | { kind: 'verdict'; verdict: Verdict }
  | { kind: 'preview'; preview: Preview };

export class Feedback {
  /** The actions that have started and not yet ended. */
  readonly pending = new Set<Action>();
  message: Message | null = null;
  /** Whether a visible widget shows the message. */
  isVisible = false;

  constructor(private readonly onChange: () => void) {}

  /** Replace the message. Null removes it. */
  show(message: Message | null): void {
    this.message = message;
    this.onChange();
  }

  /** Show an error as the message, and point to it with a notification if no widget is visible. */
  showError(error: unknown): void {
    this.show({ kind: 'error', text: messageOf(error) });
    if (!this.isVisible) {
      Notification.error('Kale could not do that. Its sidebar says why.', { autoClose: 6000 });
    }
  }

  /** Clear the message and do `work`, with `action` pending meanwhile. An error is shown, not thrown. */
  async attempt(action: Action | null, work: () => Promise<void> | void): Promise<void> {
    if (action) {
      this.pending.add(action);
    }
    this.show(null);
    try {
      await work();
    } catch (error) {
      this.showError(error);
    }
    if (action) {
      this.pending.delete(action);
    }
    this.onChange();
  }
}
