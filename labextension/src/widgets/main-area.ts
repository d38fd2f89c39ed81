/** The widgets that open in the main area: the large graph, the sweeps, a report, and a compiled pipeline. */

import type { JupyterFrontEnd } from '@jupyterlab/application';
import { MainAreaWidget, WidgetTracker } from '@jupyterlab/apputils';
import { CodeEditor, CodeEditorWrapper, type IEditorServices } from '@jupyterlab/codeeditor';
import { PathExt } from '@jupyterlab/coreutils';
import { downloadIcon, pythonIcon, ToolbarButton } from '@jupyterlab/ui-components';
import type { Widget } from '@lumino/widgets';
import type { ComponentType } from 'react';

import type { PipelineTracker } from '../pipeline-tracker';
import type { Package, RunRecord } from '../protocol';
import { download } from '../ui/download';
import { kaleIcon } from '../ui/icons';
import { GraphPage } from '../views/graph-page';
import type { PageProps } from '../views/page-props';
import { WideSweepsPage } from '../views/sweeps/tab';
import { PipelineWidget } from './pipeline-widget';
import { createReportWidget } from './report';

export class MainArea {
  readonly graphs = new WidgetTracker<MainAreaWidget>({ namespace: 'kale-graph' });
  readonly sweeps = new WidgetTracker<MainAreaWidget>({ namespace: 'kale-sweeps' });

  private readonly packages = new Map<string, Widget>();
  private readonly reports = new Map<string, Widget>();
  private besideNotebook: Widget | null = null;

  constructor(
    private readonly app: JupyterFrontEnd,
    private readonly pipelines: PipelineTracker,
    private readonly editors: IEditorServices,
  ) {}

  get graphIsVisible(): boolean {
    return !!this.graphs.find(graph => graph.isVisible);
  }

  get sweepsAreVisible(): boolean {
    return !!this.sweeps.find(page => page.isVisible);
  }

  /** Open the graph beside the notebook, so that a step's cells can be seen when it is selected. */
  openGraph(): void {
    this.open(this.graphs, GraphPage, { tab: 'Pipeline', label: 'Pipeline graph', mode: 'split-right' });
  }

  /** Open the sweeps in a tab of their own: a table and two plots need the whole width. */
  openSweeps(): void {
    this.open(this.sweeps, WideSweepsPage, { tab: 'Sweeps', label: 'Sweep results', mode: 'tab-after' });
  }

  private open(
    tracker: WidgetTracker<MainAreaWidget>,
    Page: ComponentType<PageProps>,
    { tab, label, mode }: { tab: string; label: string; mode: 'split-right' | 'tab-after' },
  ): void {
    let view = tracker.find(() => true);
    if (!view) {
      const content = new PipelineWidget(this.pipelines, this.app.commands, Page, label);
      content.title.label = tab;
      content.title.icon = kaleIcon;
      view = new MainAreaWidget({ content });
      view.id = tracker.namespace;
      content.node.setAttribute('aria-label', label); // MainAreaWidget has just set a label of its own.
      void tracker.add(view);
    }
    this.show(view, { mode, ref: this.pipelines.current?.panel.id });
  }

  /** Bring a view to the front. In Notebook 7, whose main area takes only the notebook, it goes on the right. */
  private show(view: Widget, options?: Parameters<JupyterFrontEnd.IShell['add']>[2]): void {
    const { shell } = this.app;
    if (!view.parent) {
      shell.add(view, 'main', options);
    }
    if (!view.parent) {
      // That panel has no tabs by which to close a view, so it keeps only the latest.
      this.besideNotebook?.dispose();
      this.besideNotebook = view;
      view.addClass('kale-mod-beside');
      view.title.caption ||= view.title.label;
      shell.add(view, 'right');
    }
    shell.activateById(view.id);
  }

  openReport(run: RunRecord, page: string): void {
    this.reports.get(run.id)?.dispose();
    const view = createReportWidget(run, page);
    view.disposed.connect(() => this.reports.delete(run.id));
    this.reports.set(run.id, view);
    this.show(view);
  }

  /**
   * Open a compiled pipeline's script. Its text comes from the reply, because Jupyter serves no file from a
   * hidden folder such as .kale.
   */
  openPackage(result: Package): void {
    this.packages.get(result.script_path)?.dispose();
    const model = new CodeEditor.Model({ mimeType: 'text/x-python' });
    model.sharedModel.setSource(result.script_content);
    const editorOptions = { config: { readOnly: true, lineNumbers: true, lineWrap: false } };
    const content = new CodeEditorWrapper({
      model,
      factory: this.editors.factoryService.newDocumentEditor,
      editorOptions,
    });
    content.addClass('kale-Script');
    content.title.label = PathExt.basename(result.script_path);
    content.title.caption = `${result.script_path} (read-only)`;
    content.title.icon = pythonIcon;
    const view = new MainAreaWidget({ content });
    const name = PathExt.basename(result.pipeline_package_path);
    const onClick = () => download(name, result.package_content ?? '', 'application/yaml');
    view.toolbar.addItem(
      'download',
      new ToolbarButton({ icon: downloadIcon, label: `Download ${name}`, onClick }),
    );
    view.disposed.connect(() => {
      this.packages.delete(result.script_path);
      model.dispose();
    });
    this.packages.set(result.script_path, view);
    this.show(view);
  }
}
