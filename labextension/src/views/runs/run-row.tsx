/** One run in the Runs tab's list: what it was given and gave, and the buttons that name, pin and delete it. */

import { Dialog, InputDialog, showDialog } from '@jupyterlab/apputils';
import { deleteIcon, editIcon, type LabIcon } from '@jupyterlab/ui-components';
import React from 'react';

import type { RunRecord } from '../../protocol';
import type { Pipeline } from '../../state/pipeline';
import { formatDuration, formatMetric, formatStartTime, formatValue, metricLabel } from '../../ui/format';
import { pinIcon } from '../../ui/icons';
import { StatusIcon } from '../../ui/status';

interface RowProps {
  pipeline: Pipeline;
  run: RunRecord;
}

export function RunRow({ pipeline, run, onShow }: RowProps & { onShow: () => void }) {
  const { runs } = pipeline;
  const parameters = describeParameters(run, runs.history);
  const metrics = Object.keys(run.metrics)
    .map(name => `${metricLabel(name, run)} ${formatMetric(run, name, runs.history)}`)
    .join(' · ');
  return (
    <>
      <button
        className="kale-Step-head"
        title={[run.name, `Show run ${run.id}`, parameters, metrics].filter(Boolean).join('\n')}
        aria-current={run === runs.run}
        onClick={() => {
          runs.show(run.id);
          onShow();
        }}
      >
        <StatusIcon status={run.status} />
        <span className="kale-Step-name">{run.name || formatStartTime(run)}</span>
        <span className="kale-Step-outcome">
          {run.status === 'succeeded' ? formatDuration(run.seconds) : run.status}
        </span>
        {run.name && <span className="kale-Runs-facts">{formatStartTime(run)}</span>}
        <span className="kale-Runs-facts kale-Runs-parameters">{parameters}</span>
        <span className="kale-Runs-facts kale-Runs-metrics">{metrics}</span>
      </button>
      <RunActions pipeline={pipeline} run={run} />
    </>
  );
}

/** A run's parameters. Those that tell it from the other runs come first, as the line may be cut short. */
function describeParameters(run: RunRecord, all: RunRecord[]): string {
  const varies = (name: string) =>
    all.some(other => JSON.stringify(other.parameters[name]) !== JSON.stringify(run.parameters[name]));
  return Object.keys(run.parameters)
    .sort((first, second) => Number(varies(second)) - Number(varies(first)))
    .map(name => `${name} = ${formatValue(run.parameters[name])}`)
    .join(', ');
}

function RunActions({ pipeline: { runs, feedback }, run }: RowProps) {
  const rename = async () => {
    const { value } = await InputDialog.getText({
      title: 'Name the Run',
      label: `The run of ${formatStartTime(run)}`,
      text: run.name,
      okLabel: 'Save',
    });
    if (value !== null) {
      await runs.label(run.id, { name: value });
    }
  };
  const remove = async () => {
    const subject = run.name ? `"${run.name}"` : `The run of ${formatStartTime(run)}`;
    const { button } = await showDialog({
      title: 'Delete the Run?',
      body: `${subject} will be deleted with its logs and outputs. This cannot be undone. Cached results stay.`,
      buttons: [Dialog.cancelButton(), Dialog.warnButton({ label: 'Delete' })],
      defaultButton: 0,
    });
    if (button.accept) {
      await runs.remove(run.id);
    }
  };
  const obstacle = run.status === 'running' ? 'Cancel' : run.pinned ? 'Unpin' : null;
  return (
    <span className="kale-Runs-actions">
      <ActionButton icon={editIcon} label="Name" onClick={() => void feedback.attempt(null, rename)} />
      <ActionButton
        icon={pinIcon}
        label="Pin"
        title={run.pinned ? 'Unpin' : 'Pin: keep the run listed, with its logs and values'}
        aria-pressed={run.pinned}
        onClick={() => void feedback.attempt(null, () => runs.label(run.id, { pinned: !run.pinned }))}
      />
      <ActionButton
        icon={deleteIcon}
        label="Delete"
        title={obstacle ? `${obstacle} the run before you delete it` : 'Delete'}
        aria-disabled={!!obstacle}
        onClick={obstacle ? undefined : () => void feedback.attempt(null, remove)}
      />
    </span>
  );
}

type ActionProps = React.ButtonHTMLAttributes<HTMLButtonElement> & { icon: LabIcon; label: string };

function ActionButton({ icon, label, ...rest }: ActionProps) {
  return (
    <button className="kale-IconButton" aria-label={label} title={label} {...rest}>
      <icon.react tag="span" width="14px" />
    </button>
  );
}
