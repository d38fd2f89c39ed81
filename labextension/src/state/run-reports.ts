/** The times of the run on show, and why it failed. Both are asked for once it has ended. */

import type { Diagnosis, Report } from '../protocol';
import { messageOf, type Rpc } from '../rpc';
import type { Runner } from './runs';

export class Insight {
  report: Report | null = null;
  diagnosis: Diagnosis | null = null;
  /** Why there is no diagnosis. */
  refusal: string | null = null;

  private runId: string | null = null;
  private asking = new AbortController();

  constructor(
    private readonly runner: Runner,
    private readonly rpc: Rpc,
    private readonly onChange: () => void,
  ) {}

  follow(): void {
    const { run } = this.runner;
    if (this.runId !== (this.runId = run && run.status !== 'running' ? run.id : null)) {
      this.ask();
    }
  }

  ask(): void {
    this.asking.abort();
    this.report = this.diagnosis = this.refusal = null;
    if (!this.runId) {
      return;
    }
    const { signal } = (this.asking = new AbortController());
    const params = { path: this.runner.shownPath, run_id: this.runId };
    const take = (found: Partial<Pick<Insight, 'report' | 'diagnosis' | 'refusal'>>) => {
      if (!signal.aborted) {
        Object.assign(this, found);
        this.onChange();
      }
    };
    // Nobody asked for the times, so their absence is no error. Opening the report tells the reason.
    this.rpc.call('report', { ...params, lineage: false }, signal).then(
      report => take({ report }),
      () => undefined,
    );
    if (this.runner.run?.status === 'failed') {
      this.rpc.call('diagnose', params, signal).then(
        diagnosis => take({ diagnosis }),
        (error: unknown) => take({ refusal: messageOf(error) }),
      );
    }
  }
}
