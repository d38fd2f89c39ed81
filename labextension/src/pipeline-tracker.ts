/** Tracks the pipelines of the open notebooks: which is the current one, and whether it follows its edits. */

import type { JupyterFrontEnd } from '@jupyterlab/application';
import type { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { Signal } from '@lumino/signaling';
import type { Widget } from '@lumino/widgets';

import { CellLabels, type OpenFile } from './cells/labels';
import { SlowMarks } from './cells/slow-marks';
import { markStaleOutputs } from './cells/stale-outputs';
import { hasStepTags } from './notebook/content';
import type { Rpc } from './rpc';
import { Pipeline } from './state/pipeline';
import type { Preferences } from './state/preferences';

interface TrackedNotebook {
  pipeline: Pipeline;
  labels: CellLabels;
  marks: SlowMarks;
}

export class PipelineTracker {
  /** Emitted when another notebook becomes the current one, or the current one's pipeline changes. */
  readonly changed = new Signal<this, void>(this);
  /** Emitted with a notebook's pipeline when that is made. */
  readonly added = new Signal<this, Pipeline>(this);
  current: Pipeline | null = null;

  private readonly tracked = new WeakMap<NotebookPanel, TrackedNotebook>();
  private readonly visibleWidgets = new Set<Widget>();
  /** Whether the user has opened a tag form in the current notebook, which needs the cell labels. */
  private labelsRequested = false;

  constructor(
    private readonly notebooks: INotebookTracker,
    private readonly rpc: Rpc,
    readonly preferences: Preferences,
    private readonly open: OpenFile,
  ) {
    notebooks.currentChanged.connect(() => this.followNotebook());
    preferences.changed.connect(() => this.update());
    this.followNotebook();
  }

  /** Record whether a widget that shows the current pipeline is visible. */
  setShown(widget: Widget, shown: boolean): void {
    if (shown) {
      this.visibleWidgets.add(widget);
    } else {
      this.visibleWidgets.delete(widget);
    }
    this.update();
  }

  /** Open the tag form in a cell of the current notebook. */
  editTags(cell: string): void {
    this.labelsRequested = true;
    this.update();
    if (this.current) {
      this.tracked.get(this.current.panel)?.labels.edit(cell);
    }
  }

  /** Bring a notebook to the front, opening it if need be, and return its pipeline. */
  async activate(path: string, shell: JupyterFrontEnd.IShell): Promise<Pipeline | null> {
    const find = () => this.notebooks.find(({ context }) => context.localPath === path);
    // Notebook 7 would open a second page for the notebook that it shows.
    if (!find()) {
      await this.open(path);
    }
    const panel = find();
    if (panel) {
      shell.activateById(panel.id);
    }
    return panel ? this.pipelineOf(panel) : null;
  }

  private followNotebook(): void {
    const panel = this.notebooks.currentWidget;
    this.current?.changed.disconnect(this.notifyChanged);
    this.current?.setWatched(false);
    this.current = panel && !panel.isDisposed ? this.pipelineOf(panel) : null;
    this.current?.changed.connect(this.notifyChanged);
    this.labelsRequested = false;
    this.notifyChanged();
    // The pipeline is not watched until the notebook is on the screen, so that it opens no slower.
    void panel?.revealed.then(() => this.update());
    this.update();
  }

  private update(): void {
    const pipeline = this.current;
    if (pipeline && !pipeline.panel.isDisposed && pipeline.panel.isRevealed) {
      const { cellLabels, slowMarks } = this.preferences.values;
      const viewed = this.visibleWidgets.size > 0;
      const isPipeline = hasStepTags(pipeline.panel) || !!pipeline.runs.run;
      const labelled = this.labelsRequested || (cellLabels === 'tagged' && isPipeline);
      this.tracked.get(pipeline.panel)?.labels.setShown(labelled || (viewed && cellLabels !== 'never'));
      this.tracked.get(pipeline.panel)?.marks.setShown(slowMarks && (viewed || labelled));
      pipeline.feedback.isVisible = viewed;
      pipeline.setWatched(viewed || labelled);
    }
    this.notifyChanged();
  }

  private pipelineOf(panel: NotebookPanel): Pipeline {
    let tracked = this.tracked.get(panel);
    if (!tracked) {
      const pipeline = new Pipeline(panel, this.rpc, this.preferences);
      tracked = { pipeline, labels: new CellLabels(pipeline, this.open), marks: new SlowMarks(pipeline) };
      this.tracked.set(panel, tracked);
      markStaleOutputs(pipeline);
      this.added.emit(pipeline);
    }
    return tracked.pipeline;
  }

  private readonly notifyChanged = (): void => this.changed.emit();
}
