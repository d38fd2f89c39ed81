/** Keeps one notebook's analysis in step with its edits. */

import type { NotebookPanel } from '@jupyterlab/notebook';

import { hasReferences, rememberPlaces } from '../notebook/includes';
import { notebookParams } from '../notebook/content';
import type { Inspection } from '../protocol';
import { ConnectionLost, type Rpc } from '../rpc';

const TYPING_PAUSE_MS = 100;
const RETRY_MS = 3000;

export class Analyser {
  /** The last one that came. It stays while a newer one is awaited, so the view does not flicker. */
  analysis: Inspection | null = null;
  failure: Error | null = null;
  /** Whether cells that are in no step are shown with the tags that `split` would give them. */
  suggesting = false;

  private timer: number | undefined;
  private answered = '';
  private asking = false;
  private editedMeanwhile = false;

  constructor(
    private readonly panel: NotebookPanel,
    private readonly rpc: Rpc,
    private readonly onChange: () => void,
  ) {}

  suggest(on: boolean): void {
    this.suggesting = on;
    this.schedule(0);
  }

  /** A wait that has begun is not put off, so the graph keeps up with someone who never pauses. */
  schedule(delay = TYPING_PAUSE_MS): void {
    if (this.timer === undefined || delay === 0) {
      this.stop();
      this.timer = window.setTimeout(() => {
        this.timer = undefined;
        void this.refresh();
      }, delay);
    }
  }

  stop(): void {
    window.clearTimeout(this.timer);
    this.timer = undefined;
  }

  /** One request at a time: replies cannot overtake each other, and fast typing queues no work. */
  private async refresh(): Promise<void> {
    if (this.asking) {
      this.editedMeanwhile = true;
      return;
    }
    this.asking = true;
    await this.panel.context.ready;
    do {
      this.editedMeanwhile = false;
      await this.ask();
    } while (this.editedMeanwhile);
    this.asking = false;
  }

  private async ask(): Promise<void> {
    if (this.panel.isDisposed) {
      return;
    }
    const params = { ...notebookParams(this.panel), suggest: this.suggesting };
    const question = JSON.stringify(params);
    // A kernel's output changes the notebook too, but not its pipeline.
    const isRepeated = question === this.answered;
    if (isRepeated && !hasReferences(this.analysis)) {
      return;
    }
    try {
      const analysis = await this.rpc.call('inspect_notebook', params);
      // It was asked again only in case a referenced file had changed.
      if (isRepeated && JSON.stringify(analysis) === JSON.stringify(this.analysis)) {
        return;
      }
      rememberPlaces(this.panel, (this.analysis = analysis));
      this.failure = null;
      this.answered = question;
    } catch (error) {
      this.failure = error instanceof Error ? error : new Error(String(error));
      this.answered = '';
      if (error instanceof ConnectionLost) {
        this.schedule(RETRY_MS);
      } else {
        this.analysis = null;
      }
    }
    this.onChange();
  }
}
