/** Puts a run's outputs under the notebook's cells, and knows which run each cell has its outputs from. */

import type { Cell, CodeCell } from '@jupyterlab/cells';
import { NotebookActions } from '@jupyterlab/notebook';

import { applyToCell } from '../cells/apply-outputs';
import { setUnfinished, unfinishedRuns } from '../cells/unfinished-outputs';
import { notebookParams } from '../notebook/content';
import { poll } from '../poll';
import type { MatchedCell, OutputChange } from '../protocol';
import { ConnectionLost } from '../rpc';
import type { Preferences } from './preferences';
import type { Runs } from './runs';
import type { Services } from './services';

/** A hidden notebook does not wait for changes, as a browser keeps only six connections to a server. */
const HIDDEN_POLL_MS = 1000;
const WAIT_SECONDS = 10;
/** How many error replies are retried once outputs have begun to come. A lost connection always is. */
const MAX_ERRORS = 2;

/** Where a cell's outputs come from. */
export interface OutputOrigin {
  runId: string;
  /** The cell's text in that run. */
  source: string;
  /** The server's last word on why they are stale. */
  staleReason: string | null;
}

interface Following {
  runId: string;
  request: AbortController;
  /** The run's cells, by the ids that they had in it. Null until the server has matched them. */
  cells: Map<string, MatchedCell> | null;
  /** The cells that the kernel has executed meanwhile, which keep the kernel's outputs. */
  executed: Set<string>;
  /** The cells that were deleted when a change came for them. Undo may bring them back. */
  missed: Set<string>;
}

export class CellOutputs {
  /** By cell id. A cell that has the kernel's outputs, or those of the file, is not here. */
  readonly origins = new Map<string, OutputOrigin>();

  private following: Following | null = null;
  private completeRun: string | null = null;
  private mayResume = true;
  private wasEnabled: boolean;

  constructor(
    private readonly services: Services,
    private readonly runs: Runs,
    private readonly preferences: Preferences,
  ) {
    const { panel } = services;
    this.wasEnabled = preferences.values.cellOutputs;
    NotebookActions.executionScheduled.connect(this.onExecution);
    preferences.changed.connect(this.onPreferences);
    panel.disposed.connect(() => {
      this.following?.request.abort();
      NotebookActions.executionScheduled.disconnect(this.onExecution);
      preferences.changed.disconnect(this.onPreferences);
    });
    if (unfinishedRuns().size) {
      panel.context.ready.then(() => runs.refresh()).catch(() => undefined);
    }
  }

  /** Whether a run's outputs are under the cells or on their way, and have not been replaced or cleared. */
  isShowing(runId: string): boolean {
    const isCleared = () => ![...this.codeCells().values()].some(cell => cell.model.executionCount);
    return this.following ? this.following.runId === runId : this.completeRun === runId && !isCleared();
  }

  /** Show the outputs of a run that the user has just started, unless the setting is off. */
  followOwnRun(runId: string): void {
    if (this.preferences.values.cellOutputs) {
      void this.show(runId);
    }
  }

  /** Go on with the latest run, if the page was reloaded before all its outputs had come. */
  resume(): void {
    const { context } = this.services.panel;
    const run = this.runs.history[0];
    if (!run || !this.mayResume || !context.isReady) {
      return;
    }
    this.mayResume = false;
    const executed = unfinishedRuns().get(run.id);
    const ended = run.status === 'running' ? Infinity : Date.parse(run.started) + run.seconds * 1000;
    // A file that was saved after the run may have later outputs.
    if (executed && Date.parse(context.contentsModel?.last_modified ?? '') <= ended) {
      void this.show(run.id, executed);
    } else if (executed) {
      setUnfinished(run.id, null);
    }
  }

  /** Replace the cells' outputs with a run's, and follow it to its end. `executed` cells are left alone. */
  async show(runId: string, executed: string[] = []): Promise<void> {
    this.stop();
    this.mayResume = false;
    const request = new AbortController();
    const following: Following = {
      runId,
      request,
      cells: null,
      executed: new Set(executed),
      missed: new Set(),
    };
    this.following = following;
    this.completeRun = null;
    setUnfinished(runId, executed);
    const { rpc, panel, feedback } = this.services;
    let revision: string | null = null;
    let errors = 0;
    const load = async () => {
      const run = { path: this.runs.path, run_id: runId };
      const asked = { ...run, revision, timeout: panel.isVisible ? WAIT_SECONDS : 0 };
      revision = null; // A revision serves once.
      const reply = await rpc.call('watch_cell_outputs', asked, request.signal);
      if (reply.changes.length && !following.cells) {
        const { notebook } = notebookParams(panel);
        const matched = await rpc.call('match_run_cells', { ...run, notebook }, request.signal);
        following.cells = new Map(matched.map(cell => [cell.target, cell]));
      }
      if (request.signal.aborted) {
        return null;
      }
      if (!this.apply(following, reply.changes)) {
        return 0;
      }
      revision = reply.revision;
      return revision ? (panel.isVisible ? 0 : HIDDEN_POLL_MS) : null;
    };
    await poll(request.signal, load, error => {
      if (error && !(error instanceof ConnectionLost) && (!following.cells || ++errors > MAX_ERRORS)) {
        feedback.showError(error);
        this.stop();
      }
    });
    if (!request.signal.aborted) {
      this.stop();
      this.completeRun = following.executed.size || following.missed.size ? null : runId;
      this.services.notifyChanged();
    }
  }

  private stop(): void {
    if (this.following) {
      this.following.request.abort();
      setUnfinished(this.following.runId, null);
      this.following = null;
    }
  }

  /** Apply changes to the cells. Returns false if a cell has missed some, so that all must come again. */
  private apply(following: Following, changes: OutputChange[]): boolean {
    const { runId, missed } = following;
    const cells = this.codeCells();
    for (const change of changes) {
      const matched = following.cells?.get(change.target);
      if (!matched || following.executed.has(change.target)) {
        continue;
      }
      const cell = cells.get(matched.id);
      if (!cell) {
        missed.add(matched.id);
      } else if (isInKernel(cell)) {
        this.leaveToKernel(matched.id);
      } else if (change.clear || !missed.has(matched.id)) {
        missed.delete(matched.id);
        applyToCell(cell.model, change);
        if (change.clear) {
          this.origins.set(matched.id, { runId, source: matched.source, staleReason: null });
        }
      }
    }
    this.services.notifyChanged();
    const returned = [...missed].filter(id => cells.has(id));
    returned.forEach(id => missed.delete(id));
    return !returned.length;
  }

  /** The code cells by id. JupyterLab makes a cell anew when it is moved, so none is kept. */
  private codeCells(): Map<string, CodeCell> {
    const cells = this.services.panel.content.widgets.filter(cell => cell.model.type === 'code');
    return new Map(cells.map(cell => [cell.model.id, cell as CodeCell]));
  }

  /** Note that the kernel is to execute a cell, whose outputs are then no longer a run's. */
  leaveToKernel(id: string): void {
    const { following } = this;
    if (following) {
      const matched = [...(following.cells?.values() ?? [])].find(cell => cell.id === id);
      following.executed.add(matched?.target ?? id);
      setUnfinished(following.runId, [...following.executed]);
    }
    if (this.origins.delete(id)) {
      this.completeRun = null;
      this.services.notifyChanged();
    }
  }

  private readonly onExecution = (_: unknown, { cell }: { cell: Cell }): void => {
    if (cell.parent === this.services.panel.content) {
      this.leaveToKernel(cell.model.id);
    }
  };

  private readonly onPreferences = (): void => {
    if (this.wasEnabled && !this.preferences.values.cellOutputs) {
      this.stop();
    }
    this.wasEnabled = this.preferences.values.cellOutputs;
  };
}

/** Whether the kernel is executing a cell, or has it in its queue. JupyterLab 4.2 tells only by the prompt. */
function isInKernel(cell: CodeCell): boolean {
  const { executionState } = cell.model as { executionState?: string };
  return executionState ? executionState === 'running' : !!cell.promptNode?.textContent?.includes('*');
}
