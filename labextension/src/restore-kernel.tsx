/** Brings the notebook's own kernel to the state after a cell. The server plans it; the cells run from here. */

import { Dialog, Notification, showDialog } from '@jupyterlab/apputils';
import { CodeCell } from '@jupyterlab/cells';
import type { NotebookPanel } from '@jupyterlab/notebook';
import type { Kernel } from '@jupyterlab/services';
import React from 'react';

import { revealCell } from './notebook/navigation';
import type { Restore, RestoreCell } from './protocol';
import { messageOf } from './rpc';
import type { Pipeline } from './state/pipeline';

/** What the kernel says at the end: `RestoreOutcome` of `model/restore.py`. */
interface Outcome {
  status: 'restored' | 'failed' | 'interrupted';
  message: string;
  cell: string;
}

const RESULT_MS = 6000;

/** Say what a restore down to a cell would do again and, if the user agrees, restart the kernel and do it. */
export async function restoreKernel(pipeline: Pipeline, cell?: string): Promise<void> {
  const { panel, rpc, inputs } = pipeline;
  const params = await inputs.typed.withNotebook();
  const restore = await rpc.call('plan_restore', { ...params, cache: inputs.useCache, cell });
  const answer = await showDialog({
    title: `Restore the kernel down to ${restore.title}?`,
    body: <Forecast restore={restore} panel={panel} parameters={Object.keys(params.parameters)} />,
    buttons: [Dialog.cancelButton(), Dialog.warnButton({ label: 'Restart and Restore' })],
  });
  if (!answer.button.accept) {
    return;
  }
  const id = Notification.emit('Restarting the kernel…', 'in-progress', { autoClose: false });
  const {
    status,
    message,
    cell: last,
  } = await carryOut(pipeline, restore, id).catch((error: unknown): Outcome => ({
    status: 'interrupted',
    message: messageOf(error),
    cell: '',
  }));
  const type = status === 'restored' ? 'success' : 'error';
  // An update, as a toast that is dismissed just after one comes back and stays.
  Notification.update({ id, message, type, actions: [], autoClose: RESULT_MS });
  pipeline.feedback.show({ kind: status === 'restored' ? 'note' : 'error', text: message });
  if (status === 'failed') {
    await revealCell(panel, last);
  }
}

/** Restart the kernel and run the cells. The notification with this id shows how far they are. */
async function carryOut(pipeline: Pipeline, { begin, cells, end }: Restore, id: string): Promise<Outcome> {
  const kernel = await restarted(pipeline);
  await evaluate(kernel, begin);
  const actions = [{ label: 'Interrupt', callback: () => void kernel.interrupt() }];
  await runCells(pipeline, kernel, cells, (running, done) =>
    Notification.update({
      id,
      message: `Restoring the kernel: ${running.title} (${done + 1} of ${cells.length})`,
      actions,
    }),
  );
  return (await evaluate(kernel, '', end)) as Outcome;
}

/** The notebook's kernel, started anew with the hash seed of a run. */
async function restarted({ panel: { sessionContext }, rpc }: Pipeline): Promise<Kernel.IKernelConnection> {
  await sessionContext.ready;
  if (!sessionContext.session?.kernel) {
    await sessionContext.startKernel();
  }
  const kernel = sessionContext.session?.kernel;
  if (!kernel) {
    throw new Error('The notebook has no kernel. Select one, and restore again.');
  }
  await rpc.call('set_hash_seed', { kernel_id: kernel.id });
  await sessionContext.restartKernel();
  return kernel;
}

/** Run code that leaves no trace in the kernel's history, and return the JSON that `expression` then gives. */
async function evaluate(
  kernel: Kernel.IKernelConnection,
  code: string,
  expression = 'None',
): Promise<unknown> {
  const request = { code, silent: true, stop_on_error: false, user_expressions: { value: expression } };
  const { content } = await kernel.requestExecute(request).done;
  if (content.status === 'error') {
    throw new Error(content.evalue);
  }
  if (content.status !== 'ok') {
    return evaluate(kernel, code, expression); // After a failed cell, the kernel drops requests for a moment.
  }
  return (content.user_expressions.value as { data?: Record<string, unknown> }).data?.['application/json'];
}

/** Queue all the cells at once, as Run All does, so that no other cell can come between them. */
async function runCells(
  { panel, cellOutputs }: Pipeline,
  kernel: Kernel.IKernelConnection,
  cells: RestoreCell[],
  onProgress: (running: RestoreCell, done: number) => void,
): Promise<void> {
  const replies = cells.map(({ id, source, may_raise }) => {
    const shown = panel.content.widgets.find(({ model }) => model.id === id);
    // The editor lacks the cells of an included notebook, and one that has been edited since the plan.
    if (!(shown instanceof CodeCell) || shown.model.sharedModel.getSource() !== source) {
      return kernel.requestExecute({ code: source, stop_on_error: !may_raise }).done.catch(() => null);
    }
    cellOutputs.leaveToKernel(id);
    return CodeCell.execute(shown, panel.sessionContext).catch(() => null);
  });
  for (const [index, cell] of cells.entries()) {
    onProgress(cell, index);
    if ((await replies[index]) === null) {
      throw new Error(`The restore stopped at ${cell.title}: the kernel ended, or the cell was run again.`);
    }
  }
}

function Forecast({
  restore,
  panel,
  parameters,
}: {
  restore: Restore;
  panel: NotebookPanel;
  parameters: string[];
}) {
  const isBusy = panel.sessionContext.session?.kernel?.status === 'busy';
  return (
    <div className="kale-Restore">
      <p>
        The kernel restarts, so its variables are lost{isBusy && ' and the code that it is running stops'}.
        The cells then run in order,{' '}
        {restore.has_results ? 'with slow results from the cache.' : 'in full: there is no result to reuse.'}
        {parameters.length > 0 && ` The sidebar gives the value of ${parameters.join(', ')}.`}
      </p>
      <p>
        {restore.effects.length ? 'These outside effects happen again:' : 'No outside effect is expected.'}
      </p>
      {restore.effects.map(({ title, seen, unknown, is_cut }) => (
        <section key={title} aria-label={title}>
          <h4>
            {title}
            {is_cut && ' (only its first cells run)'}
          </h4>
          <ul>
            {seen.map(effect => (
              <li key={effect}>{effect}</li>
            ))}
            {unknown && <li className="kale-mod-unknown">{unknown}</li>}
          </ul>
        </section>
      ))}
    </div>
  );
}
