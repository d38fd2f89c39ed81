/** The form for the next run: parameters, the engine, the cache and the profile. */

import React from 'react';

import { findEngine } from '../../state/engines';
import { CommandButton, Section } from '../../ui/components';
import { Checkbox, CommitInput, Field, Select } from '../../ui/fields';
import type { PageProps } from '../page-props';
import { Parameters } from './parameters';

export function RunOptions(props: PageProps) {
  const { pipeline } = props;
  const { engines: installed, engine_details: engines } = props.analysis;
  const { preferences, inputs } = pipeline;
  const { scheduler, cluster, store, slowMarks } = preferences.values;
  const engine = findEngine(engines, preferences.values.engine);
  // The chosen engine is offered even if it is not installed, so that the menu shows it.
  const offered = [...new Set([...installed, engine.name])];
  return (
    <>
      <Parameters {...props} run={pipeline.runs.run} />
      <Section title="Run on">
        <div className="kale-Form">
          <Select
            aria-label="Engine"
            choices={offered.map((name): [string, string] => [name, findEngine(engines, name).title])}
            value={engine.name}
            onChange={name => preferences.set('engine', name)}
          />
          {engine.options.includes('scheduler') && (
            <Field label="Scheduler">
              <CommitInput
                value={scheduler}
                placeholder="start one here"
                onChange={text => preferences.set('scheduler', text)}
              />
            </Field>
          )}
          {engine.options.includes('cluster') && (
            <Field label="Slurm cluster">
              <CommitInput
                value={cluster}
                placeholder="none, or a name such as slurm"
                onChange={text => preferences.set('cluster', text)}
              />
            </Field>
          )}
          {engine.options.includes('store') && (
            <Field label="Store">
              <CommitInput
                value={store}
                placeholder=".kale, or s3://bucket/prefix"
                onChange={text => preferences.set('store', text)}
              />
            </Field>
          )}
          {engine.has_cache && (
            <div className="kale-Row">
              <Checkbox
                label="Use the cache"
                checked={inputs.useCache}
                onChange={useCache => inputs.set({ useCache })}
              />
              <span className="kale-mod-end" />
              <CommandButton command="dry-run" look="link">
                What would run?
              </CommandButton>
            </div>
          )}
        </div>
      </Section>
      <Section title="Profile">
        <div className="kale-Form">
          <div title="The next run's report then shows the calls in which the time went. All steps run.">
            <Checkbox
              label="Sample inside statements"
              checked={inputs.sample}
              onChange={sample => inputs.set({ sample })}
            />
          </div>
          <Checkbox
            label="Mark slow statements"
            checked={slowMarks}
            onChange={now => preferences.set('slowMarks', now)}
          />
        </div>
      </Section>
    </>
  );
}

/** Says, beside the Run button, why the next run will be slow. The checkboxes for that are far below. */
export function NextRunNote({ pipeline: { inputs, preferences }, analysis }: PageProps) {
  const { has_cache } = findEngine(analysis.engine_details, preferences.values.engine);
  return (
    (inputs.sample || (has_cache && !inputs.useCache)) && (
      <p className="kale-NextRun kale-mod-quiet">
        {inputs.sample ? 'The next run is sampled, and takes nothing from the cache.' : 'The cache is off.'}
      </p>
    )
  );
}
