/** Loads the variables that a run saved into the notebook's own kernel. */

import { Dialog, showDialog } from '@jupyterlab/apputils';

import type { Pipeline } from './state/pipeline';

/** Ask whether to load the variables from before or after a step of the shown run, and load them. */
export async function loadIntoKernel(pipeline: Pipeline, step: string): Promise<void> {
  const { run, path } = pipeline.runs;
  const kernel = pipeline.panel.sessionContext.session?.kernel;
  if (!run || !kernel) {
    throw new Error(run ? 'The notebook has no kernel. Start one first.' : 'Run the pipeline first.');
  }
  const failed = run.steps.some(({ name, error }) => name === step && error);
  const answer = await showDialog({
    title: 'Load into kernel',
    body:
      `The kernel gets the variables of step '${step}' from run ${run.id}, with the imports, functions and ` +
      'parameters. They replace those of the same names. Saved values can run code, so load only runs that you trust.',
    buttons: [
      Dialog.cancelButton(),
      Dialog.okButton({ label: 'As before the step', actions: ['before'] }),
      ...(failed ? [] : [Dialog.okButton({ label: 'As after the step' })]),
    ],
  });
  const before = answer.button.actions.includes('before');
  if (!answer.button.accept) {
    return;
  }
  const code = await pipeline.rpc.call('get_loading_code', { path, run_id: run.id, step, before });
  pipeline.feedback.show({
    kind: 'note',
    text: kernel.status === 'busy' ? 'Waiting for the kernel…' : 'Loading…',
  });
  const future = kernel.requestExecute({ code, store_history: false, stop_on_error: false });
  let printed = '';
  future.onIOPub = ({ content }) => {
    if ('name' in content && content.name === 'stdout' && 'text' in content) {
      printed += String(content.text);
    }
  };
  const { content } = await future.done;
  if (content.status !== 'ok') {
    throw new Error(content.status === 'error' ? content.evalue : 'The kernel did not get to it. Try again.');
  }
  pipeline.feedback.show({ kind: 'note', text: printed.trim() });
}
