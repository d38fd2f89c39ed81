/** Keeps one notebook's analysis in step with its edits. */

import type { NotebookPanel } from '@jupyterlab/notebook';

import { unsavedContent } from './notebook';
import type { Analysis } from './protocol';
import { ConnectionLost, messageOf, type Rpc } from './rpc';

const TYPING_PAUSE_MS = 120;
const RETRY_MS = 3000;

export class Analyser {
  /** The last one that came. It stays while a newer one is awaited, so the view does not flicker. */
  analysis: Analysis | null = null;
  failure: string | null = null;

  private timer: number | undefined;
  private answered = '';
  private asking = false;
  private editedMeanwhile = false;

  constructor(
    private readonly panel: NotebookPanel,
    private readonly rpc: Rpc,
    private readonly onChange: () => void,
  ) {}

  schedule(delay = TYPING_PAUSE_MS): void {
    this.stop();
    this.timer = window.setTimeout(() => void this.refresh(), delay);
  }

  stop(): void {
    window.clearTimeout(this.timer);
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
    const params = { path: this.panel.context.localPath, notebook: unsavedContent(this.panel) };
    const question = JSON.stringify(params);
    // A kernel's output changes the notebook too, but not its pipeline.
    if (question === this.answered) {
      return;
    }
    try {
      this.analysis = await this.rpc.call('detect_dependencies', params);
      this.failure = null;
      this.answered = question;
    } catch (error) {
      this.failure = messageOf(error);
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
