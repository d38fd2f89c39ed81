import { Time } from '@jupyterlab/coreutils';
import type { NotebookPanel } from '@jupyterlab/notebook';
import React from 'react';

import type { RunRecord } from '../protocol';
import { duration, FailureView, StatusIcon } from './status';

function headline(run: RunRecord): string {
  if (run.status === 'running') {
    const done = run.steps.filter(step => step.status !== 'waiting' && step.status !== 'running');
    return `Running: ${done.length} of ${run.steps.length} steps done`;
  }
  return `Run ${run.status} ${run.status === 'succeeded' ? 'in' : 'after'} ${duration(run.seconds)}`;
}

export function RunSummary({ run, panel }: { run: RunRecord; panel: NotebookPanel }) {
  // Failures that have no step in the list to stand under.
  const failures = [run.error, ...run.setup.map(part => part.error)].filter(failure => failure !== null);
  return (
    <div className="kale-Run" data-status={run.status}>
      <div className="kale-Run-head" role="status">
        <StatusIcon status={run.status} />
        <strong>{headline(run)}</strong>
      </div>
      <p className="kale-mod-quiet">Started {Time.format(run.started)}</p>
      {failures.map((failure, index) => (
        <FailureView key={index} failure={failure} panel={panel} />
      ))}
      {run.notices.map((notice, index) => (
        <p key={index} className="kale-Run-notice">
          {notice}
        </p>
      ))}
    </div>
  );
}
