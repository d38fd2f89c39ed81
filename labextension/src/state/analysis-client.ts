/** Keeps one notebook's analysis up to date, by requesting it from the server after each edit. */

import type { NotebookPanel } from '@jupyterlab/notebook';

import { notebookParams } from '../notebook/content';
import { hasIncludes, rememberIncludedCells } from '../notebook/includes';
import type { Inspection, RunRecord } from '../protocol';
import { ConnectionLost, type Rpc } from '../rpc';

const TYPING_PAUSE_MS = 100;
const RETRY_MS = 3000;

/** What the notebook is compared with, to find the stale results. */
export interface Comparison {
  run: RunRecord | null;
  /** The values that the next run would get from the form. */
  parameters: Record<string, string>;
}

export class AnalysisClient {
  /** The latest analysis. It stays while a newer one is awaited, so the view does not flicker. */
  analysis: Inspection | null = null;
  /** The error of the last request, if it failed. */
  failure: Error | null = null;
  /** Whether cells that are in no step are shown with the tags that `split` would give them. */
  suggesting = false;

  private timer: number | undefined;
  /** The parameters, as JSON, of the request that `analysis` answers. */
  private answeredParams = '';
  /** The comparison, as JSON, at the last call of `followComparison`. */
  private followedComparison = '';
  private isRequesting = false;
  private editedMeanwhile = false;

  constructor(
    private readonly panel: NotebookPanel,
    private readonly rpc: Rpc,
    private readonly onChange: () => void,
    private readonly comparison: () => Comparison,
  ) {}

  /** Request an analysis if the shown run or the parameters have changed since the last call. */
  followComparison(): void {
    const comparison = JSON.stringify(this.comparisonParams());
    if (comparison !== this.followedComparison) {
      this.followedComparison = comparison;
      this.schedule(0);
    }
  }

  /** Turn the preview of suggested steps on or off. */
  suggest(on: boolean): void {
    this.suggesting = on;
    this.schedule(0);
  }

  /**
   * Request an analysis after `delay` milliseconds. A timer that is already running is not restarted, so the
   * graph keeps up with someone who never stops typing.
   */
  schedule(delay = TYPING_PAUSE_MS): void {
    if (this.timer === undefined || delay === 0) {
      this.stop();
      this.timer = window.setTimeout(() => {
        this.timer = undefined;
        void this.refresh();
      }, delay);
    }
  }

  /** Cancel the scheduled request. */
  stop(): void {
    window.clearTimeout(this.timer);
    this.timer = undefined;
  }

  /**
   * Request analyses until one is current. Only one request is sent at a time, so replies cannot overtake
   * each other, and fast typing queues no work.
   */
  private async refresh(): Promise<void> {
    if (this.isRequesting) {
      this.editedMeanwhile = true;
      return;
    }
    this.isRequesting = true;
    await this.panel.context.ready;
    do {
      this.editedMeanwhile = false;
      await this.request();
    } while (this.editedMeanwhile);
    this.isRequesting = false;
  }

  /** The request's parameters for the comparison. A run that has ended has recorded more, so that counts too. */
  private comparisonParams() {
    const { run, parameters } = this.comparison();
    const hasEnded = run?.status !== 'running';
    // Until its first step begins, a run may not have stored its plan.
    const hasBegun = hasEnded || [...run.setup, ...run.steps].some(step => step.status !== 'waiting');
    return run && hasBegun ? { params: { run_id: run.id, parameters }, hasEnded } : null;
  }

  private async request(): Promise<void> {
    if (this.panel.isDisposed) {
      return;
    }
    const comparison = this.comparisonParams();
    const params = { ...notebookParams(this.panel), suggest: this.suggesting, ...comparison?.params };
    const paramsJson = JSON.stringify([params, comparison?.hasEnded]);
    // A kernel's output changes the notebook too, but not its pipeline.
    const isRepeated = paramsJson === this.answeredParams;
    if (isRepeated && !hasIncludes(this.analysis)) {
      return;
    }
    try {
      const analysis = await this.rpc.call('inspect_notebook', params);
      // The request was repeated only in case an included notebook had changed.
      if (isRepeated && JSON.stringify(analysis) === JSON.stringify(this.analysis)) {
        return;
      }
      this.analysis = analysis;
      rememberIncludedCells(this.panel, analysis);
      this.failure = null;
      this.answeredParams = paramsJson;
    } catch (error) {
      this.failure = error instanceof Error ? error : new Error(String(error));
      this.answeredParams = '';
      if (error instanceof ConnectionLost) {
        this.schedule(RETRY_MS);
      } else {
        this.analysis = null;
      }
    }
    this.onChange();
  }
}
