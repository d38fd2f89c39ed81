/** The shown run's profile and, if it failed, its diagnosis. Both are fetched once the run has ended. */

import { poll } from '../poll';
import type { Diagnosis, Report } from '../protocol';
import type { Rpc } from '../rpc';
import type { Runs } from './runs';

export class RunReports {
  report: Report | null = null;
  diagnosis: Diagnosis | null = null;
  /** Why the server gave no diagnosis. */
  diagnosisError: string | null = null;

  private runId: string | null = null;
  private requests = new AbortController();

  constructor(
    private readonly runs: Runs,
    private readonly rpc: Rpc,
    private readonly onChange: () => void,
  ) {}

  /** Fetch the reports if another run is shown now, or the shown one has just ended. */
  followShownRun(): void {
    const { run } = this.runs;
    const endedId = run && run.status !== 'running' ? run.id : null;
    if (endedId !== this.runId) {
      this.runId = endedId;
      this.refresh();
    }
  }

  stop(): void {
    this.requests.abort();
  }

  /** Drop the reports, and fetch them again. */
  refresh(): void {
    this.requests.abort();
    this.report = null;
    this.diagnosis = null;
    this.diagnosisError = null;
    if (!this.runId) {
      return;
    }
    this.requests = new AbortController();
    const { signal } = this.requests;
    const run_id = this.runId;
    const params = () => ({ path: this.runs.path, run_id });
    const update = (values: Partial<Pick<RunReports, 'report' | 'diagnosis' | 'diagnosisError'>>) => {
      if (!signal.aborted) {
        Object.assign(this, values);
        this.onChange();
      }
      return null;
    };
    // The user did not ask for the profile, so an error is not shown. Opening the report shows it.
    void poll(
      signal,
      async () => update({ report: await this.rpc.call('report', { ...params(), lineage: false }, signal) }),
      () => undefined,
    );
    if (this.runs.run?.status === 'failed') {
      void poll(
        signal,
        async () => update({ diagnosis: await this.rpc.call('diagnose', params(), signal) }),
        error => update({ diagnosisError: error?.message ?? null }),
      );
    }
  }
}
