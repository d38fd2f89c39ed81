/**
 * The state of each step and cell: the shown run's status, unless the server says that the result is stale.
 * Nothing looks successful before the server has compared the run with the notebook.
 */

import type { Failure, Inspection, RunRecord, Staleness, StepRecord } from '../protocol';

type RunStatus = StepRecord['status'];

/** The status in the run, or 'broken' if the code has errors now, or 'stale' if the result no longer holds. */
export type Status = RunStatus | 'broken' | 'stale';

/** The status of each cell in a run, by the id that the cell had then. */
export type CellStatuses = Record<string, RunStatus>;

export interface CellState {
  /** What the cell's label shows. */
  status: Exclude<Status, 'broken'>;
  /** Why the run's result for the cell no longer holds, also while the cell waits or runs. Else null. */
  staleReason: string | null;
}

/** A `notebook:` cell shows the first of these that any of its included cells has. */
const RANKED = ['running', 'failed', 'stale', 'cancelled', 'waiting', 'skipped', 'succeeded', 'cached'];

export class RunFreshness {
  private readonly staleness: Staleness | null;
  private readonly records: Map<string, StepRecord>;
  private readonly broken: Set<string>;
  private readonly staleSteps: Map<string, string>;
  private readonly stepNames: Map<string, string>;
  private readonly cellIds: Map<string, string>;
  private readonly cells = new Map<string, CellState>();

  /** An earlier run than the latest keeps its failures, as the user has chosen to look at it. */
  constructor(
    readonly analysis: Inspection,
    readonly run: RunRecord | null,
    readonly cellStatuses: CellStatuses | null,
    readonly isLatest: boolean,
  ) {
    this.staleness = analysis.staleness?.run === run?.id ? analysis.staleness : null;
    this.staleSteps = new Map(Object.entries(this.staleness?.steps ?? {}));
    this.stepNames = new Map(Object.entries(this.staleness?.step_names ?? {}));
    this.cellIds = new Map(Object.entries(this.staleness?.cell_ids ?? {}));
    this.records = new Map(
      [...(run?.setup ?? []), ...(run?.steps ?? [])].map(record => [record.name, record]),
    );
    const faulty = new Set(
      analysis.diagnostics.filter(found => found.severity === 'error').map(found => found.cell),
    );
    this.broken = new Set(
      analysis.steps.filter(step => step.cells.some(cell => faulty.has(cell))).map(step => step.name),
    );
    this.findCellStates();
  }

  /** A step's record in the run, where it may have had another name. */
  record(step: string): StepRecord | undefined {
    return this.records.get(this.stepNames.get(step) ?? step);
  }

  status(step: string): Status | undefined {
    const record = this.record(step);
    if (this.broken.has(step) && record?.status !== 'running') {
      return 'broken';
    }
    return record && this.hasFailure(record) ? 'failed' : this.shown(record?.status, this.staleReason(step));
  }

  /** Why a step's result no longer holds, as a clause. Null if it holds. */
  staleReason(step: string): string | null {
    return this.staleSteps.get(step) ?? null;
  }

  /** The state of a cell, by the id that it has now. Undefined for a cell of which the run says nothing. */
  cell(id: string): CellState | undefined {
    return this.cells.get(id);
  }

  /** Why a metric's value no longer holds. Null if it holds. */
  metricStaleReason(metric: string): string | null {
    const step = this.analysis.steps.find(({ metrics }) => metrics.includes(metric));
    return step ? this.staleReason(step.name) : null;
  }

  /** Whether any of the run's results no longer holds. */
  get isStale(): boolean {
    return this.staleness?.is_stale ?? false;
  }

  /** Whether a record has a failure that no edit may have mended. */
  hasFailure({ name, error }: StepRecord): boolean {
    return !!error && !(this.isLatest && this.staleness?.mended.includes(name));
  }

  /** The run's failures that no edit may have mended. */
  get failures(): Failure[] {
    return [...this.records.values()].flatMap(record =>
      record.error && this.staleness && !this.staleness.mended.includes(record.name)
        ? [this.withCurrentCell(record.error)]
        : [],
    );
  }

  /** Whether steps failed, and edits may have mended them all. */
  get isMended(): boolean {
    const failed = [...this.records.values()].filter(record => record.error);
    return failed.length > 0 && !failed.some(record => this.hasFailure(record));
  }

  /** A copy of the failure, with the id that its cell has now. */
  withCurrentCell(failure: Failure): Failure {
    return { ...failure, cell: this.currentCellId(failure.cell) };
  }

  /** The id that a cell of the run has now. */
  currentCellId(cell: string | null): string | null {
    return this.cellIds.get(cell ?? '') ?? cell;
  }

  private shown(status: RunStatus | undefined, staleReason: string | null): CellState['status'] | undefined {
    if (status === 'waiting' || status === 'running' || (status === 'failed' && !this.isLatest)) {
      return status;
    }
    return this.staleness ? (staleReason ? 'stale' : status) : undefined;
  }

  private findCellStates(): void {
    const { analysis, cellStatuses } = this;
    const statuses = new Map<string, RunStatus | undefined>(
      Object.entries(cellStatuses ?? {}).map(([id, status]) => [this.cellIds.get(id) ?? id, status]),
    );
    if (cellStatuses && !statuses.size) {
      // The run has no details, so each cell shows its step's status.
      for (const { name, cells } of analysis.steps) {
        cells.forEach(id => statuses.set(id, this.record(name)?.status));
      }
    }
    const reasons = new Map(Object.entries(this.staleness?.cells ?? {}));
    const places = new Map(Object.entries(analysis.places));
    const skipped = new Set(analysis.cells.filter(({ role }) => role === 'skip').map(({ id }) => id));
    for (const id of new Set([...statuses.keys(), ...reasons.keys()])) {
      const staleReason = reasons.get(id) ?? null;
      const status = this.shown(statuses.get(id), staleReason);
      if (status && !skipped.has(id)) {
        this.cells.set(id, { status, staleReason });
        const reference = places.get(id)?.reference;
        const other = reference && this.cells.get(reference);
        if (reference && (!other || RANKED.indexOf(status) < RANKED.indexOf(other.status))) {
          this.cells.set(reference, { status, staleReason });
        }
      }
    }
  }
}
