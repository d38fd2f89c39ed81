/** The plugin's entry point: it creates the sidebar, the main area's widgets and the commands. */

import { ILayoutRestorer, type JupyterFrontEnd, type JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import { IEditorServices } from '@jupyterlab/codeeditor';
import { INotebookTracker } from '@jupyterlab/notebook';
import { ISettingRegistry } from '@jupyterlab/settingregistry';

import { addCommands } from './commands';
import { EndNotifications } from './end-notifications';
import { PipelineTracker } from './pipeline-tracker';
import { Rpc } from './rpc';
import { Preferences } from './state/preferences';
import { kaleIcon } from './ui/icons';
import { guardPresses } from './ui/presses';
import { SidebarPage } from './views/sidebar';
import { MainArea } from './widgets/main-area';
import { PipelineWidget } from './widgets/pipeline-widget';

const ID = 'kale-ext:sidebar';

function activate(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  editors: IEditorServices,
  restorer: ILayoutRestorer | null,
  palette: ICommandPalette | null,
  settings: ISettingRegistry | null,
): void {
  guardPresses();
  const preferences = new Preferences();
  void settings?.load(ID).then(loaded => preferences.follow(loaded));
  const rpc = new Rpc(app.serviceManager.serverSettings);
  const pipelines = new PipelineTracker(notebooks, rpc, preferences, path =>
    app.commands.execute('docmanager:open', { path }),
  );

  const sidebar = new PipelineWidget(pipelines, app.commands, SidebarPage, 'Kale');
  sidebar.id = 'kale-sidebar';
  sidebar.title.icon = kaleIcon;
  sidebar.title.caption = 'Kale';
  sidebar.addClass('kale-Sidebar');
  app.shell.add(sidebar, 'left', { rank: 450 });
  restorer?.add(sidebar, sidebar.id);

  const mainArea = new MainArea(app, pipelines, editors);
  addCommands(
    app,
    palette,
    pipelines,
    mainArea,
    () => sidebar.isVisible || app.shell.activateById(sidebar.id),
  );
  new EndNotifications(pipelines, rpc, app.serviceManager.contents, async ({ kind, id, path }) => {
    (await pipelines.activate(path, app.shell))?.reveal(kind, id);
    await app.commands.execute('kale-ext:show');
  });
  void restorer?.restore(mainArea.graphs, { command: 'kale-ext:open-graph', name: () => 'graph' });
  void restorer?.restore(mainArea.sweeps, { command: 'kale-ext:open-sweeps', name: () => 'sweeps' });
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
