/** The Katib page: the form that submits a sweep, and the namespace's experiments. */

import { Dialog, showDialog } from '@jupyterlab/apputils';
import React, { useCallback, useEffect } from 'react';

import type { KatibExperiment } from '../../protocol';
import type { Katib } from '../../state/katib';
import type { Pipeline } from '../../state/pipeline';
import { Banner, CommandButton, Section } from '../../ui/components';
import { CommitInput, Field, RemoveButton } from '../../ui/fields';
import { formatStartTime } from '../../ui/format';
import { POLL_MS, usePolling } from '../../ui/polling';
import { StatusIcon } from '../../ui/status';

export function KatibPage({ pipeline }: { pipeline: Pipeline }) {
  const { isWatched } = pipeline;
  const { katib, search } = pipeline.sweeps;
  const { experiments, failure } = katib;
  const list = useCallback(() => katib.refreshList(), [katib]);
  const isActive = !failure && experiments?.some(({ status }) => status === 'running');
  useEffect(() => {
    if (isWatched) {
      void list();
    }
  }, [list, isWatched]);
  const intervalMs = isActive ? POLL_MS.active : POLL_MS.idle;
  usePolling(list, isWatched ? intervalMs : null);
  return (
    <>
      <Section title="Submit">
        <div className="kale-Form">
          <Field label="Namespace">
            <CommitInput
              value={katib.namespace}
              placeholder={experiments?.[0]?.namespace ?? 'your own'}
              onChange={text => void katib.setNamespace(text.trim())}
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
