/** The Katib page: the form that submits a sweep, and the namespace's experiments. */

import { Dialog, showDialog } from '@jupyterlab/apputils';
import React from 'react';

import type { KatibExperiment } from '../../protocol';
import type { Katib } from '../../state/katib';
import type { Pipeline } from '../../state/pipeline';
import { CommandButton, ListHint, LoadFailure, Section } from '../../ui/components';
import { CommitInput, Field, RemoveButton } from '../../ui/fields';
import { formatStartTime } from '../../ui/format';
import { POLL_MS, useRemote } from '../../ui/polling';
import { StatusIcon } from '../../ui/status';
import { PackageOptions } from '../kubeflow/package-options';

export function KatibPage({ pipeline }: { pipeline: Pipeline }) {
  const { isWatched } = pipeline;
  const { katib, search } = pipeline.sweeps;
  const { value: experiments, failure } = katib.experiments;
  const isActive = experiments?.some(({ status }) => status === 'running');
  useRemote(isWatched ? katib.experiments : null, isActive ? POLL_MS.active : POLL_MS.idle);
  return (
    <>
      <Section title="Submit">
        <div className="kale-Form">
          <Field label="Namespace">
            <CommitInput
              value={katib.namespace}
              placeholder={experiments?.[0]?.namespace ?? 'your own'}
              onChange={text => katib.setNamespace(text.trim())}
            />
          </Field>
          <PackageOptions inputs={pipeline.inputs} />
          <div className="kale-Actions">
            <CommandButton command="submit-katib" title="Compile, upload, and let Katib run the search">
              Upload and sweep in Katib
            </CommandButton>
          </div>
          {!search.spaces.length && <p className="kale-mod-quiet">First choose what to search.</p>}
        </div>
      </Section>
      <Section title="Experiments" count={failure ? undefined : experiments?.length}>
        <LoadFailure failure={failure} isShown={false} />
        <ListHint remote={katib.experiments} count={experiments?.length}>
          None in this namespace.
        </ListHint>
        <ul className="kale-Remote" data-outdated={!!failure}>
          {experiments?.map(each => (
            <ExperimentRow key={each.name} katib={katib} experiment={each} />
          ))}
        </ul>
        <p className="kale-Hint">
          <button className="kale-Link" onClick={() => void katib.experiments.refresh()}>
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
    created && formatStartTime({ started: created }),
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
