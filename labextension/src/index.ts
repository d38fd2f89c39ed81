import { ILayoutRestorer, type JupyterFrontEnd, type JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import { INotebookTracker } from '@jupyterlab/notebook';

import { Rpc } from './rpc';
import { Sidebar } from './sidebar';

const ACTIONS = [
  { action: 'run', allowed: 'canRun', label: 'Run Pipeline' },
  { action: 'cancel', allowed: 'canCancel', label: 'Cancel Pipeline Run' },
  { action: 'compile', allowed: 'canCompile', label: 'Compile Pipeline' },
] as const;

function activate(
  app: JupyterFrontEnd,
  notebooks: INotebookTracker,
  restorer: ILayoutRestorer | null,
  palette: ICommandPalette | null,
): void {
  const sidebar = new Sidebar(notebooks, new Rpc(app.serviceManager.serverSettings));
  app.shell.add(sidebar, 'left', { rank: 450 });
  restorer?.add(sidebar, sidebar.id);

  app.commands.addCommand('kale:show', {
    label: 'Show Pipeline',
    execute: () => app.shell.activateById(sidebar.id),
  });
  palette?.addItem({ command: 'kale:show', category: 'Kale' });
  for (const { action, allowed, label } of ACTIONS) {
    const command = `kale:${action}`;
    app.commands.addCommand(command, {
      label,
      isEnabled: () => sidebar.pipeline?.[allowed] ?? false,
      execute: () => sidebar.pipeline?.[action](),
    });
    sidebar.changed.connect(() => app.commands.notifyCommandChanged(command));
    palette?.addItem({ command, category: 'Kale' });
  }
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: 'kale-ext:sidebar',
  description: "Shows, runs and compiles the active notebook's pipeline.",
  autoStart: true,
  requires: [INotebookTracker],
  optional: [ILayoutRestorer, ICommandPalette],
  activate,
};

export default plugin;
