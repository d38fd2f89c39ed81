/** A sweep's status and results, whether it ran here or in Katib. */

import React, { useCallback, useMemo } from 'react';

import type { ResumeCheck, SweepRecord } from '../../protocol';
import { DEFAULT_ENGINE } from '../../state/engines';
import type { Pipeline } from '../../state/pipeline';
import type { Results } from '../../state/sweeps';
import { CommandButton, LoadFailure, Placeholder, Section } from '../../ui/components';
import { download } from '../../ui/download';
import { formatDuration, formatMetric, formatStartTime, formatValue, metricLabel } from '../../ui/format';
import { POLL_MS, useLoaded, useRemote } from '../../ui/polling';
import { StatusIcon } from '../../ui/status';
import { BestSoFar, ParallelCoordinates } from './plots';
import { TrialDetails } from './trial-details';
import { TrialTable } from './trial-table';

function countDone({ trials }: SweepRecord): number {
  return trials.filter(({ status }) => !['Created', 'Running', 'Killed'].includes(status)).length;
}

/** The objective's name and best value, or '' if no trial has one. */
export function formatBest(sweep: SweepRecord): string {
  const { metric } = sweep.spec.objective;
  const trial = sweep.trials.find(({ name }) => name === sweep.best);
  return trial ? `${metricLabel(metric, sweep)} ${formatMetric(trial, metric)}` : '';
}

export function SweepResults({ pipeline }: { pipeline: Pipeline }) {
  const { sweeps } = pipeline;
  const { results, trial, katib } = sweeps;
  const isActive = katib.results?.sweep.status === 'running';
  useRemote(pipeline.isWatched ? katib.opened : null, isActive ? POLL_MS.active : null);
  const { failure } = katib.opened ?? sweeps;
  const banner = <LoadFailure failure={failure} isShown={!!results} />;
  if (!results) {
    return failure ? (
      banner
    ) : (
      <Placeholder title={sweeps.list.value?.length === 0 ? 'No sweeps yet' : 'Reading the sweeps…'}>
        A sweep runs the pipeline many times with other parameters, to find the best.
      </Placeholder>
    );
  }
  // A sweep of the first release has no labels of its own.
  const metric_labels = { ...pipeline.analysis?.metric_labels, ...results.sweep.metric_labels };
  const sweep = { ...results.sweep, metric_labels };
  const choice = { sweep, chosen: trial, onChoose: (name: string) => sweeps.choose({ trial: name }) };
  const save = async () => download(`${sweep.id}.csv`, await sweeps.fetchCsv(sweep.id), 'text/csv');
  return (
    <div key={sweep.id} className="kale-Results">
      {banner}
      <Summary pipeline={pipeline} {...results} sweep={sweep} />
      <Section title="Best so far">
        <BestSoFar {...choice} />
      </Section>
      <Section title="Parallel coordinates">
        <ParallelCoordinates {...choice} />
      </Section>
      <Section title="Trials" count={sweep.trials.length}>
        <TrialTable table={results.table} {...choice} />
        <p className="kale-Hint">
          <button className="kale-Link" onClick={() => void pipeline.feedback.attempt(null, save)}>
            Download CSV
          </button>
        </p>
      </Section>
      <Section title="Trial">
        {trial ? (
          <TrialDetails key={trial.name} pipeline={pipeline} sweep={sweep} trial={trial} />
        ) : (
          <p className="kale-Hint">Select a trial for its values and curves.</p>
        )}
      </Section>
    </div>
  );
}

function headline(sweep: SweepRecord): string {
  const { status, seconds, spec } = sweep;
  if (status === 'running') {
    return `Running: ${countDone(sweep)} of ${spec.max_trials} trials done`;
  }
  if (!seconds) {
    return `Sweep ${status}`;
  }
  return `Sweep ${status} ${status === 'succeeded' ? 'in' : 'after'} ${formatDuration(seconds)}`;
}

/** The server's word on whether the shown sweep can go on. It is asked again after each edit. */
function useResumeCheck({ sweeps, analysis, inputs }: Pipeline): ResumeCheck | null {
  const { id, seconds } = sweeps.resumable ?? {};
  const typed = JSON.stringify(inputs.parameters);
  const load = useCallback(() => sweeps.checkResume(id ?? ''), [sweeps, id]);
  const revision = useMemo(() => [analysis, typed, seconds], [analysis, typed, seconds]);
  const { value, failure } = useLoaded(id ? load : null, null, revision);
  return failure ? null : value;
}

function Summary({ pipeline, sweep }: Results & { pipeline: Pipeline }) {
  const { sweeps } = pipeline;
  const { status, spec } = sweep;
  const done = countDone(sweep);
  const namespace = sweeps.katib.results?.namespace;
  const facts = [
    namespace && `${sweep.id} in ${namespace}`,
    sweep.started && formatStartTime(sweep),
    spec.algorithm,
    sweep.engine !== DEFAULT_ENGINE && `on ${sweep.engine}`,
    ...Object.entries(sweep.fixed).map(([name, value]) => `${name}=${formatValue(value)}`),
  ];
  const resume = useResumeCheck(pipeline);
  return (
    <div className="kale-Run" data-sweep={sweep.id} data-status={status}>
      <div className="kale-Run-head" role="status">
        <StatusIcon status={status} />
        <strong>{headline(sweep)}</strong>
      </div>
      <p className="kale-mod-quiet">{facts.filter(Boolean).join(' · ')}</p>
      {status === 'running' && <progress aria-label="Trials done" value={done} max={spec.max_trials} />}
      {[sweep.reason, ...sweep.notices].filter(Boolean).map((notice, index) => (
        <p key={index} className="kale-Run-notice">
          {notice}
        </p>
      ))}
      <div className="kale-Row">
        {sweep.best && (
          <>
            <span>
              {spec.objective.maximize ? 'Highest' : 'Lowest'}{' '}
              <span className="kale-Number">{formatBest(sweep)}</span>
            </span>
            <CommandButton command="use-best" title={`Write the values of ${sweep.best} in the notebook`}>
              Use the best parameters
            </CommandButton>
          </>
        )}
        {resume?.action && (
          <CommandButton command="resume-sweep" title="Keep its trials, and run the rest">
            {resume.action === 'resume' ? 'Resume' : 'Extend'}
          </CommandButton>
        )}
        {namespace && status === 'running' && (
          <button
            className="kale-Button"
            title="Let the running trials end, and start no more"
            onClick={() => void sweeps.katib.stop(sweep.id, namespace)}
          >
            Stop
          </button>
        )}
      </div>
      {resume?.reason && <p className="kale-mod-quiet">{resume.reason}</p>}
    </div>
  );
}
