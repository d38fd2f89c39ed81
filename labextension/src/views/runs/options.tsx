/** What goes into the next run: parameters, the engine, the cache and the profile. */

import { undoIcon } from '@jupyterlab/ui-components';
import React, { useState } from 'react';

import type { Parameter } from '../../protocol';
import type { Pipeline } from '../../state/pipeline';
import { Check, Field, Select, SettledInput, TextInput } from '../../ui/fields';
import { CommandButton, type PageProps, Section } from '../../ui/components';

const ENGINES = new Map([
  ['local', 'This machine'],
  ['dask', 'Dask'],
  ['kfp-local', 'Kubeflow package, locally'],
]);
const WELL_FORMED = new Map([
  ['int', /^\s*[-+]?\d[\d_]*\s*$/],
  ['float', /^\s*[-+]?((\d[\d_]*\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?|nan)\s*$/i],
]);

/** A value as the user would type it. */
export function spell(value: unknown): string {
  if (typeof value === 'boolean') {
    return value ? 'True' : 'False';
  }
  return typeof value === 'string' ? value : value === null ? 'None' : JSON.stringify(value);
}

export function Parameters({ pipeline, analysis: { parameters } }: PageProps) {
  return (
    parameters.length > 0 && (
      <Section title="Parameters" count={parameters.length}>
        <div className="kale-Form">
          {parameters.map(parameter => (
            <ParameterField
              key={`${parameter.name} ${spell(parameter.default)}`}
              parameter={parameter}
              pipeline={pipeline}
            />
          ))}
        </div>
      </Section>
    )
  );
}

export function RunOptions(props: PageProps) {
  const { pipeline } = props;
  const { engines } = props.analysis;
  const { preferences } = pipeline;
  const { engine, scheduler, store, slowMarks } = preferences.values;
  return (
    <>
      <Parameters {...props} />
      <Section title="Run on">
        <div className="kale-Form">
          <Select
            aria-label="Engine"
            choices={[...new Set([...engines, engine])].map((name): [string, string] => [
              name,
              ENGINES.get(name) ?? name,
            ])}
            value={engine}
            onChange={name => preferences.set('engine', name)}
          />
          {engine === 'dask' && (
            <>
              <Field label="Scheduler">
                <SettledInput
                  value={scheduler}
                  placeholder="start one here"
                  onChange={text => preferences.set('scheduler', text)}
                />
              </Field>
              <Field label="Store">
                <SettledInput
                  value={store}
                  placeholder=".kale, or s3://bucket/prefix"
                  onChange={text => preferences.set('store', text)}
                />
              </Field>
            </>
          )}
          {engine !== 'kfp-local' && (
            <div className="kale-Row">
              <label className="kale-Check">
                <input
                  type="checkbox"
                  defaultChecked={pipeline.useCache}
                  onChange={event => (pipeline.useCache = event.target.checked)}
                />
                Use the cache
              </label>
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
          <label
            className="kale-Check"
            title="The report then shows the calls in which the time went. All steps run."
          >
            <input
              type="checkbox"
              defaultChecked={pipeline.sample}
              onChange={event => (pipeline.sample = event.target.checked)}
            />
            Sample inside statements
          </label>
          <Check
            label="Mark slow statements"
            checked={slowMarks}
            onChange={now => preferences.set('slowMarks', now)}
          />
        </div>
      </Section>
    </>
  );
}

function ParameterField({ parameter, pipeline }: { parameter: Parameter; pipeline: Pipeline }) {
  const { name, type, optional } = parameter;
  const own = spell(parameter.default);
  // Its own state: the sidebar redraws a frame late, which would move the caret.
  const [text, setText] = useState(pipeline.overrides.get(name) ?? own);
  const change = (typed: string) => {
    setText(typed);
    pipeline.override(name, typed === own || (typed === '' && type !== 'str') ? null : typed);
  };
  const isWrong =
    text !== '' && !(optional && text === 'None') && WELL_FORMED.get(type)?.test(text) === false;
  return (
    <div className="kale-Parameter" data-changed={text !== own}>
      <Field label={name} hint={type === 'NoneType' ? 'any' : type}>
        {type === 'bool' && !optional ? (
          <input
            type="checkbox"
            checked={text === 'True'}
            onChange={event => change(spell(event.target.checked))}
          />
        ) : (
          <TextInput
            value={text}
            onChange={change}
            placeholder={type === 'str' ? '' : own}
            aria-invalid={isWrong}
            inputMode={WELL_FORMED.has(type) ? 'decimal' : 'text'}
          />
        )}
      </Field>
      <button
        className="kale-IconButton"
        disabled={text === own}
        aria-label={`Reset ${name}`}
        title={`Back to ${own}`}
        onClick={() => change(own)}
      >
        <undoIcon.react tag="span" />
      </button>
      {isWrong && (
        <p className="kale-Parameter-fault">This takes {type === 'int' ? 'a whole number' : 'a number'}.</p>
      )}
    </div>
  );
}
