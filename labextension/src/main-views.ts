/** What opens in the main area: the large graph, and a compiled pipeline. */

import type { JupyterFrontEnd } from '@jupyterlab/application';
import { MainAreaWidget, WidgetTracker } from '@jupyterlab/apputils';
import { CodeEditor, CodeEditorWrapper, type IEditorServices } from '@jupyterlab/codeeditor';
import { PathExt } from '@jupyterlab/coreutils';
import { downloadIcon, pythonIcon, ToolbarButton } from '@jupyterlab/ui-components';
import type { Widget } from '@lumino/widgets';

import { kaleIcon } from './icon';
import type { Package } from './protocol';
import type { Pipelines } from './state/pipelines';
import { Viewer } from './viewer';
import { GraphPage } from './views/graph-page';

export class MainViews {
  readonly graphs = new WidgetTracker<MainAreaWidget>({ namespace: 'kale-graph' });

  private readonly packages = new Map<string, Widget>();

  constructor(
    private readonly app: JupyterFrontEnd,
    private readonly pipelines: Pipelines,
    private readonly editors: IEditorServices,
  ) {}

  get graphIsVisible(): boolean {
    return !!this.graphs.find(graph => graph.isVisible);
  }

  openGraph(): void {
    let graph = this.graphs.find(() => true);
    if (!graph) {
      const content = new Viewer(this.pipelines, this.app.commands, GraphPage, 'Pipeline graph');
      content.title.label = 'Pipeline';
      content.title.icon = kaleIcon;
      graph = new MainAreaWidget({ content });
      graph.id = 'kale-graph';
      content.node.setAttribute('aria-label', 'Pipeline graph'); // The frame has just put its own there.
      void this.graphs.add(graph);
      // Beside the notebook, so that a step's cells can be seen when it is selected.
      this.app.shell.add(graph, 'main', { mode: 'split-right', ref: this.pipelines.current?.panel.id });
    }
    this.app.shell.activateById(graph.id);
  }

  /** From the reply and not from the file: Jupyter serves nothing from a hidden folder such as .kale. */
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
    const onClick = () => download(name, result.package_content ?? '');
    view.toolbar.addItem(
      'download',
      new ToolbarButton({ icon: downloadIcon, label: `Download ${name}`, onClick }),
    );
    view.disposed.connect(() => {
      this.packages.delete(result.script_path);
      model.dispose();
    });
    this.packages.set(result.script_path, view);
    this.app.shell.add(view, 'main');
    this.app.shell.activateById(view.id);
  }
}

function download(name: string, text: string): void {
  const link = document.createElement('a');
  link.href = URL.createObjectURL(new Blob([text], { type: 'application/yaml' }));
  link.download = name;
  link.click();
  window.setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
