/** How a sweep stands and what it has found, whether it ran here or in Katib. */

import React, { useCallback } from 'react';

import { download } from '../../ui/download';
import type { SweepRecord } from '../../protocol';
import type { Pipeline } from '../../state/pipeline';
import type { Results } from '../../state/sweeps';
import { Banner, CommandButton, Placeholder, Section } from '../../ui/components';
import { spell } from '../runs/options';
import { POLL_MS, useRepeated } from '../../ui/polling';
import { startOf } from '../runs/summary';
import { duration, StatusIcon } from '../../ui/status';
import { BestSoFar, ParallelCoordinates } from './plots';
import { TrialDetails } from './trial-details';
import { TrialTable, valueText } from './trial-table';

function doneIn({ trials }: SweepRecord): number {
  return trials.filter(({ status }) => !['Created', 'Running', 'Killed'].includes(status)).length;
}

export function bestText({ trials, best, spec: { objective } }: SweepRecord): string {
  const trial = trials.find(({ name }) => name === best);
  return trial ? `${objective.metric} ${valueText(trial.metrics[objective.metric])}` : '';
}

export function SweepResults({ pipeline }: { pipeline: Pipeline }) {
  const { sweeps } = pipeline;
  const { results, trial, katib } = sweeps;
  const reread = useCallback(() => katib.reread(), [katib]);
  useRepeated(reread, pipeline.awake && katib.results?.sweep.status === 'running' ? POLL_MS.active : null);
  const failure = katib.results ? katib.failure : sweeps.failure;
  const banner = failure && <Banner tone="error">{failure}</Banner>;
  if (!results) {
    return (
      banner || (
        <Placeholder title={sweeps.history.length ? 'Reading the sweep…' : 'No sweeps yet'}>
          A sweep runs the pipeline many times with other parameters, to find the best.
        </Placeholder>
      )
    );
  }
  const { sweep } = results;
  const choice = { sweep, chosen: trial, onChoose: (name: string) => sweeps.choose({ trial: name }) };
  const save = async () => download(`${sweep.id}.csv`, await sweeps.csvOf(sweep), 'text/csv');
  return (
    <div key={sweep.id} className="kale-Results">
      {banner}
      <Summary pipeline={pipeline} {...results} />
      <Section title="Best so far">
        <BestSoFar {...choice} />
      </Section>
      <Section title="Parallel coordinates">
        <ParallelCoordinates {...choice} />
      </Section>
      <Section title="Trials" count={sweep.trials.length}>
        <TrialTable table={results.table} {...choice} />
        <p className="kale-Hint">
          <button className="kale-Link" onClick={() => void pipeline.attempt(null, save)}>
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

function Summary({ pipeline: { sweeps }, sweep }: Results & { pipeline: Pipeline }) {
  const { status, spec } = sweep;
  const [done, namespace] = [doneIn(sweep), sweeps.katib.results?.namespace];
  const facts = [
    namespace && `${sweep.id} in ${namespace}`,
    sweep.started && startOf(sweep),
    spec.algorithm,
    sweep.engine !== 'local' && `on ${sweep.engine}`,
    ...Object.entries(sweep.fixed).map(([name, value]) => `${name}=${spell(value)}`),
  ];
  const canGrow = (sweeps.search.check?.max_trials ?? 0) > spec.max_trials && done >= spec.max_trials;
  const canGoOn = !namespace && (status === 'cancelled' || (status !== 'running' && canGrow));
  return (
    <div className="kale-Run" data-sweep={sweep.id} data-status={status}>
      <div className="kale-Run-head" role="status">
        <StatusIcon status={status} />
        <strong>
          {status === 'running'
            ? `Running: ${done} of ${spec.max_trials} trials done`
            : `Sweep ${status}${sweep.seconds ? ` ${status === 'succeeded' ? 'in' : 'after'} ${duration(sweep.seconds)}` : ''}`}
        </strong>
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
              <span className="kale-Number">{bestText(sweep)}</span>
            </span>
            <CommandButton command="use-best" title={`Write the values of ${sweep.best} in the notebook`}>
              Use the best parameters
            </CommandButton>
          </>
        )}
        {canGoOn && (
          <CommandButton command="resume-sweep" title="Keep its trials, and run the rest">
            {status === 'cancelled' ? 'Resume' : 'Extend'}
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
    </div>
  );
}
