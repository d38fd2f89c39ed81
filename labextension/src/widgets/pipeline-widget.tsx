/** A widget that shows the current notebook's pipeline, or says why there is none. */

import { ReactWidget } from '@jupyterlab/ui-components';
import type { CommandRegistry } from '@lumino/commands';
import type { Message } from '@lumino/messaging';
import React from 'react';

import type { PipelineTracker } from '../pipeline-tracker';
import { ConnectionLost, ExtensionMissing, UnreadableNotebook } from '../rpc';
import type { Pipeline } from '../state/pipeline';
import { CommandsContext, Placeholder } from '../ui/components';
import { currentPress } from '../ui/presses';
import type { PageProps } from '../views/page-props';

export class PipelineWidget extends ReactWidget {
  constructor(
    private readonly pipelines: PipelineTracker,
    private readonly commands: CommandRegistry,
    private readonly Page: React.ComponentType<PageProps>,
    label: string,
  ) {
    super();
    this.addClass('kale-Panel');
    this.node.setAttribute('role', 'region');
    this.node.setAttribute('aria-label', label);
    pipelines.changed.connect(() => this.isVisible && this.update(), this);
  }

  protected render(): React.JSX.Element {
    const pipeline = this.pipelines.current;
    if (!pipeline) {
      return (
        <Placeholder title="No notebook">
          Open a notebook to see it as a pipeline. For a script with <code># %%</code> cells, right-click the
          file and choose Open With, then Notebook.
        </Placeholder>
      );
    }
    if (!pipeline.analysis || !pipeline.freshness) {
      return <NoAnalysis pipeline={pipeline} />;
    }
    return (
      <CommandsContext.Provider value={this.commands}>
        <this.Page
          key={pipeline.panel.id}
          pipeline={pipeline}
          analysis={pipeline.analysis}
          freshness={pipeline.freshness}
        />
      </CommandsContext.Provider>
    );
  }

  processMessage(message: Message): void {
    const press = message.type === 'update-request' && currentPress();
    if (press) {
      void press.then(() => this.update());
      return;
    }
    super.processMessage(message);
    if (['after-show', 'after-attach', 'after-hide', 'after-detach'].includes(message.type)) {
      this.pipelines.setShown(this, this.isVisible);
    }
  }
}

/** Says why there is no analysis: it is still awaited, or the request failed. */
function NoAnalysis({ pipeline }: { pipeline: Pipeline }) {
  const { failure } = pipeline.analysisClient;
  const retry = (
    <button className="kale-Button" onClick={() => pipeline.analysisClient.schedule(0)}>
      Try again
    </button>
  );
  if (!failure) {
    return <Placeholder title="Reading the notebook…" />;
  }
  if (failure instanceof UnreadableNotebook) {
    return <Placeholder title="Not a Python notebook">{failure.message}</Placeholder>;
  }
  if (failure instanceof ConnectionLost) {
    return (
      <Placeholder title="Connection lost" alert>
        {failure.message} Kale keeps trying.
      </Placeholder>
    );
  }
  return failure instanceof ExtensionMissing ? (
    <Placeholder title="Server extension missing" action={retry} alert>
      {failure.message} Restart JupyterLab. If that does not help, first run
      <code className="kale-Text">jupyter server extension enable kale_ext</code>
    </Placeholder>
  ) : (
    <Placeholder title="The notebook could not be analysed" action={retry} alert>
      {failure.message}
    </Placeholder>
  );
}
