/** The sidebar's page for one notebook. */

import { PathExt } from '@jupyterlab/coreutils';
import { Button, buildIcon, runIcon, stopIcon } from '@jupyterlab/ui-components';
import React from 'react';

import type { Pipeline } from '../pipeline';
import type { Analysis, Package } from '../protocol';
import { Banner, Placeholder } from './layout';
import { Problems } from './problems';
import { RunSummary } from './run';
import { Steps } from './steps';
import { Metrics, Parameters } from './values';

export function PipelineView({ pipeline }: { pipeline: Pipeline }) {
  const { analysis, failure } = pipeline.analyser;
  const { run } = pipeline.runner;
  const path = pipeline.panel.context.localPath;
  return (
    <>
      <header className="kale-Header">
        <h2 title={path}>{PathExt.basename(path)}</h2>
        <Actions pipeline={pipeline} />
      </header>
      <div className="kale-Body">
        {failure && <Banner tone="error">{failure}</Banner>}
        {pipeline.refusal && (
          <Banner tone="error" onClose={() => pipeline.dismiss('refusal')}>
            {pipeline.refusal}
          </Banner>
        )}
        {pipeline.compiled && (
          <Compiled result={pipeline.compiled} onClose={() => pipeline.dismiss('compiled')} />
        )}
        {run && <RunSummary run={run} panel={pipeline.panel} />}
        {analysis && <Plan analysis={analysis} pipeline={pipeline} />}
        {!analysis && !failure && <Placeholder title="Reading the notebook…" />}
      </div>
    </>
  );
}

function Actions({ pipeline }: { pipeline: Pipeline }) {
  return (
    <div className="kale-Actions">
      {pipeline.runner.running ? (
        <Button
          className="jp-mod-styled jp-mod-warn"
          disabled={!pipeline.canCancel}
          onClick={() => void pipeline.cancel()}
        >
          <stopIcon.react tag="span" />
          Cancel
        </Button>
      ) : (
        <Button
          className="jp-mod-styled jp-mod-accept"
          title="Run the steps on the server's machine, unsaved edits included"
          disabled={!pipeline.canRun}
          onClick={() => void pipeline.run()}
        >
          <runIcon.react tag="span" />
          Run
        </Button>
      )}
      <Button
        className="jp-mod-styled kale-mod-secondary"
        title="Write a Kubeflow Pipelines package"
        disabled={!pipeline.canCompile}
        onClick={() => void pipeline.compile()}
      >
        <buildIcon.react tag="span" />
        {pipeline.pending === 'compile' ? 'Compiling…' : 'Compile'}
      </Button>
    </div>
  );
}

function Compiled({ result, onClose }: { result: Package; onClose: () => void }) {
  return (
    <Banner tone="success" onClose={onClose}>
      Compiled to <code>{result.pipeline_package_path}</code>
      <details className="kale-Disclosure">
        <summary>Script</summary>
        <pre className="kale-Text" tabIndex={0}>
          {result.script_content}
        </pre>
      </details>
    </Banner>
  );
}

function Plan({ analysis, pipeline }: { analysis: Analysis; pipeline: Pipeline }) {
  // The placeholder below says that one more kindly.
  const problems = analysis.diagnostics.filter(found => found.code !== 'no-steps');
  return (
    <>
      <Problems diagnostics={problems} panel={pipeline.panel} />
      <Parameters parameters={analysis.parameters} pipeline={pipeline} />
      <Metrics metrics={analysis.metrics} run={pipeline.runner.run} />
      {analysis.steps.length ? (
        <Steps analysis={analysis} pipeline={pipeline} />
      ) : (
        <Placeholder title="No steps yet">
          Give a cell a tag such as <code>step:load</code>, under Common Tools in the Property Inspector. The
          cells below it join that step, up to the next tag.
        </Placeholder>
      )}
    </>
  );
}
