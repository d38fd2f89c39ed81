/**
 * Which of a run's results still hold for the notebook as it is now. A step must never look successful for
 * code that did not run.
 */

import type { Failure, Inspection, RunRecord, StepRecord } from '../protocol';

/** A step's status in the run, or 'broken' if its code has errors now, or 'edited' if it changed since. */
export type Status = StepRecord['status'] | 'broken' | 'edited';

/** The key in `sources` of the digest of all the code that is in no step. */
const SETUP_SOURCE_KEY = '(setup)';

export class RunFreshness {
  private readonly records: Map<string, StepRecord>;
  private readonly broken: Set<string>;

  constructor(
    readonly analysis: Inspection,
    readonly run: RunRecord | null,
  ) {
    this.records = new Map(
      [...(run?.setup ?? []), ...(run?.steps ?? [])].map(record => [record.name, record]),
    );
    const faulty = new Set(
      analysis.diagnostics.filter(found => found.severity === 'error').map(found => found.cell),
    );
    this.broken = new Set(
      analysis.steps.filter(step => step.cells.some(cell => faulty.has(cell))).map(step => step.name),
    );
  }

  record(step: string): StepRecord | undefined {
    return this.records.get(step);
  }

  status(step: string): Status | undefined {
    const status = this.record(step)?.status;
    if (this.broken.has(step) && status !== 'running') {
      return 'broken';
    }
    const hasEnded = status !== undefined && status !== 'running' && status !== 'waiting';
    return hasEnded && this.isEdited(step) ? 'edited' : status;
  }

  get isAnyEdited(): boolean {
    return Object.keys({ ...this.run?.sources, ...this.analysis.sources }).some(step => this.isEdited(step));
  }

  /** The run's failures in code that has not been edited since. */
  get failures(): Failure[] {
    return [...this.records.values()].flatMap(({ name, error }) =>
      error && !this.isEdited(name) ? [this.withCurrentCell(error)] : [],
    );
  }

  /** A copy of the failure, with the id that its cell has now. */
  withCurrentCell(failure: Failure): Failure {
    return { ...failure, cell: this.currentCellId(failure.cell) };
  }

  /**
   * The id that a cell of the run has now. A notebook of format 4.4 or older gets new cell ids each time
   * that it is opened, so its cells are matched by position.
   */
  currentCellId(cell: string | null): string | null {
    const { cells } = this.analysis;
    const isIncluded = cell?.includes('/');
    const stillExists = cells.some(({ id }) => id === cell);
    if (isIncluded || stillExists || cells.length !== this.run?.cells.length || this.isAnyEdited) {
      return cell;
    }
    return cells[this.run.cells.indexOf(cell ?? '')]?.id ?? null;
  }

  /**
   * Whether a step's code differs from what ran. If the run recorded no sources, nothing counts as edited.
   */
  private isEdited(step: string): boolean {
    const recorded = this.run?.sources ?? {};
    const kind = this.record(step)?.kind ?? 'step';
    const key = kind === 'step' ? step : SETUP_SOURCE_KEY;
    return SETUP_SOURCE_KEY in recorded && recorded[key] !== this.analysis.sources[key];
  }
}
