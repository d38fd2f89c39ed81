/** The sweeps to choose from: the notebook's own, and Katib's experiments. */

import { Dialog, showDialog } from '@jupyterlab/apputils';
import React, { useCallback, useEffect } from 'react';

import type { KatibExperiment } from '../../protocol';
import type { Katib } from '../../state/katib';
import type { Pipeline } from '../../state/pipeline';
import { Field, RemoveButton, SettledInput } from '../../ui/fields';
import { Banner, CommandButton, Section } from '../../ui/components';
import { POLL_MS, useRepeated } from '../../ui/polling';
import { startOf } from '../runs/summary';
import { StatusIcon } from '../../ui/status';
import { bestText } from './results';

export function PastSweeps({ pipeline: { sweeps } }: { pipeline: Pipeline }) {
  return (
    sweeps.history.length > 0 && (
      <Section title="Sweeps" count={sweeps.history.length}>
        <ol className="kale-Runs">
          {sweeps.history.map(sweep => (
            <li key={sweep.id}>
              <button
                className="kale-Step-head"
                title={`Show sweep ${sweep.id}`}
                aria-current={sweep.id === sweeps.results?.sweep.id}
                onClick={() => sweeps.show(sweep.id)}
              >
                <StatusIcon status={sweep.status} />
                <span className="kale-Step-name">{startOf(sweep)}</span>
                <span className="kale-Step-outcome">{sweep.status}</span>
                <span className="kale-Runs-metrics">
                  {[bestText(sweep), `${sweep.trials.length} × ${sweep.spec.algorithm}`]
                    .filter(Boolean)
                    .join(' · ')}
                </span>
              </button>
            </li>
          ))}
        </ol>
      </Section>
    )
  );
}

export function KatibPage({ pipeline }: { pipeline: Pipeline }) {
  const { awake } = pipeline;
  const { katib, search } = pipeline.sweeps;
  const { experiments, failure } = katib;
  const list = useCallback(() => katib.list(), [katib]);
  const isActive = !failure && experiments?.some(({ status }) => status === 'running');
  useEffect(() => void (awake && list()), [list, awake]);
  useRepeated(list, !awake ? null : isActive ? POLL_MS.active : POLL_MS.idle);
  return (
    <>
      <Section title="Submit">
        <div className="kale-Form">
          <Field label="Namespace">
            <SettledInput
              value={katib.namespace}
              placeholder={experiments?.[0]?.namespace ?? 'your own'}
              onChange={text => void katib.enter(text.trim())}
            />
          </Field>
          <div className="kale-Actions">
            <CommandButton command="submit-katib" title="Compile, upload, and let Katib run the search">
              Upload and sweep in Katib
            </CommandButton>
          </div>
          {!search.spaces.length && <p className="kale-mod-quiet">First choose what to search.</p>}
        </div>
      </Section>
      <Section title="Experiments" count={experiments?.length}>
        {failure && <Banner tone="error">{failure}</Banner>}
        <ul className="kale-Remote">
          {experiments?.map(each => (
            <ExperimentRow key={each.name} katib={katib} experiment={each} />
          ))}
        </ul>
        <p className="kale-Hint">
          {!failure &&
            !experiments?.length &&
            (experiments ? 'None in this namespace. ' : 'Asking Kubernetes… ')}
          <button className="kale-Link" onClick={() => void list()}>
            Refresh
          </button>
        </p>
      </Section>
    </>
  );
}

function ExperimentRow({ katib, experiment }: { katib: Katib; experiment: KatibExperiment }) {
  const { name, status, condition, created, trials, max_trials, notebook } = experiment;
  const remove = async () => {
    const { button } = await showDialog({
      title: 'Delete the experiment?',
      body: `${name} will be deleted from ${experiment.namespace}, with its trials and their results.`,
      buttons: [Dialog.cancelButton(), Dialog.warnButton({ label: 'Delete' })],
    });
    if (button.accept) {
      await katib.remove(experiment);
    }
  };
  const facts = [
    condition || 'Not yet seen by Katib',
    `${trials}${max_trials === null ? '' : ` of ${max_trials}`} trials`,
    created && startOf({ started: created }),
    notebook,
  ];
  return (
    <li className="kale-Experiment" data-experiment={name}>
      <button
        className="kale-Remote-head"
        title={experiment.reason || name}
        onClick={() => void katib.open(experiment)}
      >
        <StatusIcon status={condition ? status : 'waiting'} />
        <span className="kale-Remote-name">{name}</span>
      </button>
      <RemoveButton label={`Delete ${name}`} onClick={() => void remove()} />
      <p className="kale-Remote-facts kale-mod-quiet">{facts.filter(Boolean).join(' · ')}</p>
    </li>
  );
}
