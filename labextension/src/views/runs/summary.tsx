/** The buttons that start and stop a run, and the summary of the shown run. */

import { runIcon } from '@jupyterlab/ui-components';
import React from 'react';

import type { RunRecord } from '../../protocol';
import { DEFAULT_ENGINE } from '../../state/engines';
import type { Pipeline } from '../../state/pipeline';
import { CommandButton } from '../../ui/components';
import { formatDuration, formatStartTime } from '../../ui/format';
import { FailureView, StatusIcon } from '../../ui/status';
import type { PageProps } from '../page-props';
import { RunDiagnosis } from './diagnosis';
import { RunParameters } from './parameters';
import { describeReuse } from './reuse';

export function RunButtons({ pipeline: { runs, feedback } }: { pipeline: Pipeline }) {
  const { pending } = feedback;
  return (
    <div className="kale-Actions">
      {/* One button, so that the focus stays on it when a run starts or ends. */}
      <CommandButton
        command={runs.running ? 'cancel' : 'run'}
        look={runs.running ? 'warn' : 'primary'}
        title={runs.running ? 'Stop the run' : 'Run the steps that have changed, unsaved edits included'}
      >
        {runs.running ? <StopMark /> : <runIcon.react tag="span" />}
        {runs.running ? 'Cancel' : 'Run'}
      </CommandButton>
      <CommandButton
        command="verify"
        title="Run the notebook in a fresh kernel and as a pipeline, and compare"
      >
        {pending.has('verify') ? 'Verifying…' : 'Verify'}
      </CommandButton>
      <CommandButton command="compile" title="Write a Kubeflow Pipelines package, and open its script">
        {pending.has('compile') ? 'Compiling…' : 'Compile'}
      </CommandButton>
    </div>
  );
}

/** A stop icon. JupyterLab's own has a filled background in some versions. */
function StopMark() {
  return (
    <svg width="16" height="16" aria-hidden="true">
      <rect x="4" y="4" width="8" height="8" fill="currentcolor" />
    </svg>
  );
}

function headline(run: RunRecord): string {
  if (run.status !== 'running') {
    return `Run ${run.status} ${run.status === 'succeeded' ? 'in' : 'after'} ${formatDuration(run.seconds)}`;
  }
  return run.queued ? 'Queued' : `Running: ${countDone(run)} of ${run.steps.length} steps done`;
}

function countDone(run: RunRecord): number {
  return run.steps.filter(step => step.status !== 'waiting' && step.status !== 'running').length;
}

export function RunSummary(page: PageProps) {
  const { pipeline, freshness } = page;
  const { run, history } = pipeline.runs;
  if (!run) {
    return null;
  }
  const cached = run.steps.filter(step => step.status === 'cached').length;
  const expected =
    run.status === 'running' && run.estimate && !run.estimate.untimed.length ? run.estimate.seconds : 0;
  const facts = [
    formatStartTime(run),
    freshness.isStale && 'stale: edited since',
    run.engine !== DEFAULT_ENGINE && `on ${run.engine}`,
    cached > 0 && `${cached} of ${run.steps.length} cached`,
    describeReuse([...run.setup, ...run.steps]),
    run.queued_seconds >= 1 && `queued for ${formatDuration(run.queued_seconds)}`,
    expected >= 1 && `about ${formatDuration(expected)}`,
  ];
  const isOutdated = run.status === 'succeeded' ? freshness.isStale : freshness.isMended;
  // Equal failures are shown once, because a broken import fails every first step alike.
  const failed = new Map(
    [...run.setup, ...run.steps]
      .reverse()
      .filter(step => freshness.hasFailure(step))
      .map(step => [JSON.stringify(step.error), step]),
  );
  return (
    <div className="kale-Run" data-run={run.id} data-status={run.status}>
      <div className="kale-Run-head" role="status">
        <StatusIcon status={isOutdated ? 'stale' : run.status} />
        <strong>{headline(run)}</strong>
        {run.status !== 'running' && (
          <span className="kale-mod-end">
            <CommandButton
              command="report"
              look="link"
              title="The run's timeline, slow statements, lineage and outputs"
            >
              Report
            </CommandButton>
          </span>
        )}
      </div>
      {run.name && <p className="kale-Run-name">{run.name}</p>}
      <p className="kale-mod-quiet">{facts.filter(Boolean).join(' · ')}</p>
      <RunParameters {...page} />
      {run.status === 'running' && (
        <progress aria-label="Steps done" value={countDone(run)} max={run.steps.length} />
      )}
      {run !== history[0] && (
        <p>
          {run.trial ? `This is ${run.trial} of a sweep.` : 'This is an earlier run.'}{' '}
          <button className="kale-Link" onClick={() => pipeline.runs.show(null)}>
            {history.length ? 'Show the latest' : 'Close it'}
          </button>
        </p>
      )}
      {!pipeline.cellOutputs.isShowing(run.id) && (
        <p>
          <CommandButton
            command="show-outputs"
            look="link"
            title="Replace the cells' outputs with this run's"
          >
            Put outputs under the cells
          </CommandButton>
        </p>
      )}
      {run.error && <FailureView failure={run.error} freshness={freshness} panel={pipeline.panel} />}
      {[...failed.values()]
        .reverse()
        .map(
          ({ name, error }) =>
            error && (
              <FailureView
                key={name}
                failure={{ ...error, message: `${name}: ${error.message}` }}
                freshness={freshness}
                panel={pipeline.panel}
              />
            ),
        )}
      {!freshness.isMended && <RunDiagnosis {...page} />}
      {run.notices.map((notice, index) => (
        <p key={index} className="kale-Run-notice">
          {notice}
        </p>
      ))}
    </div>
  );
}
