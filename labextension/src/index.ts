import { ILayoutRestorer, type JupyterFrontEnd, type JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import { IEditorServices } from '@jupyterlab/codeeditor';
import { INotebookTracker } from '@jupyterlab/notebook';
import { ISettingRegistry } from '@jupyterlab/settingregistry';

import { addCommands } from './commands';
import { kaleIcon } from './ui/icons';
import { MainViews } from './widgets/main-area';
import { Rpc } from './rpc';
import { Pipelines } from './pipeline-tracker';
import { Preferences } from './state/preferences';
import { Viewer } from './widgets/pipeline-widget';
import { SidebarPage } from './views/sidebar';

const ID = 'kale-ext:sidebar';

function activate(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  editors: IEditorServices,
  restorer: ILayoutRestorer | null,
  palette: ICommandPalette | null,
  settings: ISettingRegistry | null,
): void {
  const preferences = new Preferences();
  void settings?.load(ID).then(stored => preferences.follow(stored));
  const pipelines = new Pipelines(notebooks, new Rpc(app.serviceManager.serverSettings), preferences, path =>
    app.commands.execute('docmanager:open', { path }),
  );

  const sidebar = new Viewer(pipelines, app.commands, SidebarPage, 'Kale');
  sidebar.id = 'kale-sidebar';
  sidebar.title.icon = kaleIcon;
  sidebar.title.caption = 'Kale';
  sidebar.addClass('kale-Sidebar');
  app.shell.add(sidebar, 'left', { rank: 450 });
  restorer?.add(sidebar, sidebar.id);

  const views = new MainViews(app, pipelines, editors);
  addCommands(app, palette, pipelines, views, () => sidebar.isVisible || app.shell.activateById(sidebar.id));
  void restorer?.restore(views.graphs, { command: 'kale:open-graph', name: () => 'graph' });
  void restorer?.restore(views.sweeps, { command: 'kale:open-sweeps', name: () => 'sweeps' });
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: ID,
  description: "Shows, edits, runs and compiles the active notebook's pipeline.",
  autoStart: true,
  requires: [INotebookTracker, IEditorServices],
  optional: [ILayoutRestorer, ICommandPalette, ISettingRegistry],
  activate,
};

export default plugin;
