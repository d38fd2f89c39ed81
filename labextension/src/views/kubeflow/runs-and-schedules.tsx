/** The runs and the schedules of the notebook's experiment. */

import { Dialog, showDialog } from '@jupyterlab/apputils';
import { Time } from '@jupyterlab/coreutils';
import React, { useCallback } from 'react';

import type { ClusterRun, Schedule } from '../../protocol';
import type { Pipeline } from '../../state/pipeline';
import type { Status } from '../../state/run-freshness';
import { ExternalLink, ListHint, Section } from '../../ui/components';
import { RemoveButton } from '../../ui/fields';
import { formatDuration, formatMetric, formatValue, metricLabel } from '../../ui/format';
import { useLoaded } from '../../ui/polling';
import { StatusIcon } from '../../ui/status';

const STATUSES = new Map<string, Status>([
  ['RUNNING', 'running'],
  ['CANCELING', 'running'],
  ['SUCCEEDED', 'succeeded'],
  ['SKIPPED', 'skipped'],
  ['FAILED', 'failed'],
  ['CANCELED', 'cancelled'],
]);
const UNITS = [
  [86_400, 'd'],
  [3600, 'h'],
  [60, 'min'],
] as const;

export function KubeflowRuns({ pipeline, experiment }: { pipeline: Pipeline; experiment: string }) {
  const { kubeflow } = pipeline;
  const { shown, lists } = kubeflow;
  const runs = lists.value?.runs;
  return (
    <Section title="Runs on Kubeflow" count={lists.failure ? undefined : runs?.length}>
      <ListHint remote={lists} count={runs?.length}>
        None in the experiment {experiment}.
      </ListHint>
      <ul className="kale-Remote" data-outdated={!!lists.failure}>
        {runs?.map(run => (
          <li key={run.id} data-cluster-run={run.id}>
            <button
              className="kale-Remote-head"
              aria-expanded={run.id === shown?.id}
              title={run.name}
              onClick={() => kubeflow.show(run.id)}
            >
              <StatusIcon status={STATUSES.get(run.status) ?? 'waiting'} />
              <span className="kale-Remote-name">{run.name}</span>
              <span className="kale-mod-quiet">{run.status.toLowerCase()}</span>
            </button>
            <p className="kale-Remote-facts kale-mod-quiet">{describeRun(run)}</p>
            {run.id === shown?.id && <RunDetails pipeline={pipeline} listed={run} />}
          </li>
        ))}
      </ul>
    </Section>
  );
}

function describeRun(run: ClusterRun): string {
  const facts = [
    run.created && Time.format(new Date(run.created)),
    run.seconds !== null && formatDuration(run.seconds),
    ...Object.entries(run.parameters).map(([name, value]) => `${name}=${formatValue(value)}`),
  ];
  return facts.filter(Boolean).join(' · ');
}

function RunDetails({
  pipeline: { kubeflow, rpc, analysis },
  listed,
}: {
  pipeline: Pipeline;
  listed: ClusterRun;
}) {
  const { id } = listed;
  // A listed run has no metrics. They are asked for again with the experiments, as by Refresh.
  const load = useCallback(
    () => rpc.call('get_run', { ...kubeflow.params, run_id: id }),
    [kubeflow, rpc, id],
  );
  const { value, failure } = useLoaded(
    listed.status === 'SUCCEEDED' ? load : null,
    null,
    kubeflow.experiments.value,
  );
  const run = value ?? listed;
  const problem = value ? value.metrics_problem : failure;
  return (
    <div className="kale-Remote-details">
      {run.error && <p className="kale-Failure">{run.error}</p>}
      <dl className="kale-Metrics">
        {Object.keys(run.metrics).map(name => (
          <div key={name} data-metric={name}>
            <dt>{metricLabel(name, analysis)}</dt>
            <dd className="kale-Number">{formatMetric(run, name)}</dd>
          </div>
        ))}
      </dl>
      {problem && <p className="kale-mod-quiet">Metrics are in Kubeflow. {problem}</p>}
      <div className="kale-Row">
        <ExternalLink href={run.link}>Open in Kubeflow</ExternalLink>
        {!run.finished && run.status !== 'CANCELING' && (
          <button className="kale-Link kale-mod-end" onClick={() => void kubeflow.cancel(id)}>
            Cancel run
          </button>
        )}
      </div>
    </div>
  );
}

function describeSchedule({ cron, every }: Schedule): string {
  if (!every) {
    return `cron ${cron ?? ''}`;
  }
  const [size, unit] = UNITS.find(([seconds]) => every % seconds === 0) ?? [1, 's'];
  return `every ${every / size} ${unit}`;
}

export function Schedules({ pipeline: { kubeflow } }: { pipeline: Pipeline }) {
  const remove = async ({ id, name }: Schedule) => {
    const { button } = await showDialog({
      title: 'Delete the schedule?',
      body: `${name} will be deleted on the server.`,
      buttons: [Dialog.cancelButton(), Dialog.warnButton({ label: 'Delete' })],
    });
    if (button.accept) {
      await kubeflow.changeSchedule(id, 'delete');
    }
  };
  const { value, failure } = kubeflow.lists;
  const schedules = value?.schedules ?? [];
  return (
    schedules.length > 0 && (
      <Section title="Schedules" count={failure ? undefined : schedules.length}>
        <ul className="kale-Remote" data-outdated={!!failure}>
          {schedules.map(schedule => (
            <li key={schedule.id} data-schedule={schedule.id}>
              <div className="kale-Remote-head">
                <span className="kale-Remote-name" title={schedule.name}>
                  <ExternalLink href={schedule.link}>{schedule.name}</ExternalLink>
                </span>
                <RemoveButton label="Delete the schedule" onClick={() => void remove(schedule)} />
              </div>
              <div className="kale-Remote-head kale-mod-quiet">
                {describeSchedule(schedule)}
                {!schedule.enabled && ', disabled'}
                <button
                  className="kale-Link kale-mod-end"
                  onClick={() =>
                    void kubeflow.changeSchedule(schedule.id, schedule.enabled ? 'disable' : 'enable')
                  }
                >
                  {schedule.enabled ? 'Disable' : 'Enable'}
                </button>
              </div>
            </li>
          ))}
        </ul>
      </Section>
    )
  );
}
