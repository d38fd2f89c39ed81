/** The pipelines of the open notebooks: which is the current one, and which follow their edits. */

import type { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { Signal } from '@lumino/signaling';
import type { Widget } from '@lumino/widgets';

import { CellLabels, type Opener } from './cells/labels';
import { CellTimes } from './cells/slow-marks';
import { hasStepTags } from './notebook/content';
import type { Rpc } from './rpc';
import { Pipeline } from './state/pipeline';
import type { Preferences } from './state/preferences';

interface Known {
  pipeline: Pipeline;
  labels: CellLabels;
  times: CellTimes;
}

export class Pipelines {
  /** Another notebook became the current one, or the current one's pipeline changed. */
  readonly changed = new Signal<this, void>(this);
  current: Pipeline | null = null;

  private readonly known = new WeakMap<NotebookPanel, Known>();
  private readonly viewers = new Set<Widget>();
  private wanted = false;

  constructor(
    private readonly notebooks: INotebookTracker,
    private readonly rpc: Rpc,
    readonly preferences: Preferences,
    private readonly open: Opener,
  ) {
    notebooks.currentChanged.connect(() => this.followNotebook());
    preferences.changed.connect(() => this.update());
    this.followNotebook();
  }

  /** For a widget that shows the current pipeline. */
  setShown(viewer: Widget, shown: boolean): void {
    if (shown) {
      this.viewers.add(viewer);
    } else {
      this.viewers.delete(viewer);
    }
    this.update();
  }

  editTags(cell: string): void {
    this.wanted = true;
    this.update();
    if (this.current) {
      this.known.get(this.current.panel)?.labels.edit(cell);
    }
  }

  private followNotebook(): void {
    const panel = this.notebooks.currentWidget;
    this.current?.changed.disconnect(this.announce);
    this.current?.setAwake(false);
    this.current = panel && !panel.isDisposed ? this.pipelineOf(panel) : null;
    this.current?.changed.connect(this.announce);
    this.wanted = false;
    this.announce();
    // Not before the notebook is on the screen, so that it opens no slower.
    void panel?.revealed.then(() => this.update());
    this.update();
  }

  private update(): void {
    const pipeline = this.current;
    if (pipeline && !pipeline.panel.isDisposed && pipeline.panel.isRevealed) {
      const { cellLabels, slowMarks } = this.preferences.values;
      const viewed = this.viewers.size > 0;
      const labelled = this.wanted || (cellLabels === 'tagged' && hasStepTags(pipeline.panel));
      this.known.get(pipeline.panel)?.labels.setShown(labelled || (viewed && cellLabels !== 'never'));
      this.known.get(pipeline.panel)?.times.setShown(slowMarks && (viewed || labelled));
      pipeline.viewed = viewed;
      pipeline.setAwake(viewed || labelled);
    }
    this.announce();
  }

  private pipelineOf(panel: NotebookPanel): Pipeline {
    let known = this.known.get(panel);
    if (!known) {
      const pipeline = new Pipeline(panel, this.rpc, this.preferences);
      known = { pipeline, labels: new CellLabels(pipeline, this.open), times: new CellTimes(pipeline) };
      this.known.set(panel, known);
    }
    return known.pipeline;
  }

  private readonly announce = (): void => this.changed.emit();
}
