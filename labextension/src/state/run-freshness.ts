/** How a run's record stands to the notebook as it is now. A tick must never vouch for code that did not run. */

import type { Failure, Inspection, RunRecord, StepRecord } from '../protocol';

export type Status = StepRecord['status'] | 'broken' | 'edited';

export class Standing {
  private readonly records: Map<string, StepRecord>;
  private readonly broken: Set<string>;

  constructor(
    private readonly analysis: Inspection,
    private readonly run: RunRecord | null,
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
    const isOver = status !== undefined && status !== 'running' && status !== 'waiting';
    return this.broken.has(step) && status !== 'running'
      ? 'broken'
      : isOver && this.isEdited(step)
        ? 'edited'
        : status;
  }

  get anyEdited(): boolean {
    return Object.keys({ ...this.run?.sources, ...this.analysis.sources }).some(step => this.isEdited(step));
  }

  /** Those of code that is still as it was. */
  get failures(): Failure[] {
    return [...this.records.values()].flatMap(({ name, error }) =>
      error && !this.isEdited(name) ? [this.placed(error)] : [],
    );
  }

  placed(failure: Failure): Failure {
    return { ...failure, cell: this.cellNow(failure.cell) };
  }

  /** A notebook of format 4.4 or older gets new cell ids each time that it is opened. */
  cellNow(cell: string | null): string | null {
    const { cells } = this.analysis;
    if (
      cell?.includes('/') ||
      cells.length !== this.run?.cells.length ||
      cells.some(({ id }) => id === cell) ||
      this.anyEdited
    ) {
      return cell;
    }
    return cells[this.run.cells.indexOf(cell ?? '')]?.id ?? null;
  }

  /** A run that recorded no sources is given the benefit of the doubt. */
  private isEdited(step: string): boolean {
    const [then, name] = [this.run?.sources ?? {}, step === '(metrics)' ? '(setup)' : step];
    return '(setup)' in then && then[name] !== this.analysis.sources[name];
  }
}
