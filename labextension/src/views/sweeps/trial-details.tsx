/** One trial's details: its values, its curves, and buttons that open its run or use its parameters. */

import React, { useCallback, useContext } from 'react';

import type { SweepRecord, Trial } from '../../protocol';
import type { Pipeline } from '../../state/pipeline';
import { CommandsContext, ExternalLink } from '../../ui/components';
import { formatDuration, formatMetric, formatValue, metricLabel } from '../../ui/format';
import { useLoaded } from '../../ui/polling';
import { StatusIcon } from '../../ui/status';
import { Curves } from './curves';
import { BestMark, TRIAL_STATUSES } from './trial-table';

interface TrialProps {
  pipeline: Pipeline;
  sweep: SweepRecord;
  trial: Trial;
}

export function TrialDetails(props: TrialProps) {
  const { pipeline, sweep, trial } = props;
  const commands = useContext(CommandsContext);
  const { run, kfp_run } = trial;
  const openRun = (id: string) =>
    pipeline.feedback.attempt(null, async () => {
      await pipeline.runs.showTrialRun(id);
      await commands?.execute('kale-ext:show');
    });
  // A pipeline's metric may also be logged under its variable's name. Its final value comes last.
  const metrics = new Map(
    Object.keys({ ...trial.metrics, ...trial.metric_flags }).map(name => [
      metricLabel(name, sweep),
      formatMetric(trial, name),
    ]),
  );
  const parameters = Object.entries(trial.parameters).map(([name, value]) => [name, formatValue(value)]);
  return (
    <div className="kale-Trial" role="region" aria-label={`Trial ${trial.name}`}>
      <div className="kale-Row">
        <StatusIcon status={TRIAL_STATUSES[trial.status]} />
        <strong>
          {trial.name}
          {trial.name === sweep.best && <BestMark />}
        </strong>
        <span className="kale-mod-quiet kale-mod-end">
          {trial.status === 'Succeeded' && trial.seconds > 0 ? formatDuration(trial.seconds) : trial.status}
        </span>
      </div>
      {trial.reason && (
        <p className={trial.status === 'Failed' ? 'kale-Failure' : undefined}>{trial.reason}</p>
      )}
      <dl className="kale-Metrics">
        {[...metrics, ...parameters].map(([name, text], index) => (
          <div key={index}>
            <dt>{name}</dt>
            <dd className={index < metrics.size ? 'kale-Number' : undefined}>{text}</dd>
          </div>
        ))}
      </dl>
      <div className="kale-Row">
        <button
          className="kale-Button"
          title="Write this trial's values in the notebook's parameters cells"
          onClick={() => void pipeline.editor.applyTrialParameters(sweep, trial)}
        >
          Use these parameters
        </button>
        {run && (
          <button className="kale-Link" onClick={() => void openRun(run)}>
            Open run
          </button>
        )}
        {kfp_run && <KubeflowRun pipeline={pipeline} id={kfp_run} />}
      </div>
      <Curves {...props} />
    </div>
  );
}

/** A link to the Kubeflow run of a Katib trial. */
function KubeflowRun({ pipeline, id }: { pipeline: Pipeline; id: string }) {
  const load = useCallback(
    () => pipeline.rpc.call('get_run', { ...pipeline.kubeflow.params, run_id: id }),
    [pipeline, id],
  );
  // Until a server replies, the run's id is shown in place of the link.
  const link = useLoaded(load).value?.link;
  return link ? (
    <ExternalLink href={link}>Open in Kubeflow</ExternalLink>
  ) : (
    <span className="kale-mod-quiet">Run {id}</span>
  );
}
