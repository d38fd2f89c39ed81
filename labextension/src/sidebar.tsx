/** The "Kale" tab. It shows the pipeline of the active notebook. */

import type { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { ReactWidget } from '@jupyterlab/ui-components';
import type { Message } from '@lumino/messaging';
import { Signal } from '@lumino/signaling';
import React from 'react';

import { kaleIcon } from './icon';
import { Pipeline } from './pipeline';
import type { Rpc } from './rpc';
import { Placeholder } from './views/layout';
import { PipelineView } from './views/pipeline';

export class Sidebar extends ReactWidget {
  /** Another notebook became active, or the active one's pipeline changed. */
  readonly changed = new Signal<this, void>(this);

  private readonly pipelines = new WeakMap<NotebookPanel, Pipeline>();
  private shown: Pipeline | null = null;

  constructor(
    private readonly notebooks: INotebookTracker,
    private readonly rpc: Rpc,
  ) {
    super();
    this.id = 'kale-sidebar';
    this.title.icon = kaleIcon;
    this.title.caption = 'Kale';
    this.addClass('kale-Sidebar');
    this.node.setAttribute('role', 'region');
    this.node.setAttribute('aria-label', 'Kale');
    notebooks.currentChanged.connect(() => this.followNotebook(this.isVisible));
  }

  /** Null while the tab is closed: nothing is analysed then. */
  get pipeline(): Pipeline | null {
    return this.shown;
  }

  protected render(): React.JSX.Element {
    if (!this.shown) {
      return <Placeholder title="No notebook">Open a notebook to see it as a pipeline.</Placeholder>;
    }
    return <PipelineView key={this.shown.panel.id} pipeline={this.shown} />;
  }

  protected onAfterShow(message: Message): void {
    super.onAfterShow(message);
    this.followNotebook(true);
  }

  protected onAfterHide(message: Message): void {
    super.onAfterHide(message);
    this.followNotebook(false);
  }

  private followNotebook(visible: boolean): void {
    const panel = this.notebooks.currentWidget;
    const next = visible && panel && !panel.isDisposed ? this.pipelineOf(panel) : null;
    if (next === this.shown) {
      return;
    }
    this.shown?.changed.disconnect(this.redraw);
    this.shown?.sleep();
    this.shown = next;
    next?.changed.connect(this.redraw);
    next?.wake();
    this.redraw();
  }

  private pipelineOf(panel: NotebookPanel): Pipeline {
    const pipeline = this.pipelines.get(panel) ?? new Pipeline(panel, this.rpc);
    this.pipelines.set(panel, pipeline);
    return pipeline;
  }

  private readonly redraw = (): void => {
    this.update();
    this.changed.emit();
  };
}
