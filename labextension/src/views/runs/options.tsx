/** The form for the next run: parameters, the engine, the cache and the profile. */

import { undoIcon } from '@jupyterlab/ui-components';
import React, { useState } from 'react';

import type { Parameter } from '../../protocol';
import { findEngine } from '../../state/engines';
import type { Pipeline } from '../../state/pipeline';
import { CommandButton, Section } from '../../ui/components';
import { Checkbox, CommitInput, Field, Select, TextInput } from '../../ui/fields';
import { formatValue } from '../../ui/format';
import type { PageProps } from '../page-props';

const NUMBER_PATTERNS = new Map([
  ['int', /^\s*[-+]?\d[\d_]*\s*$/],
  ['float', /^\s*[-+]?((\d[\d_]*\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?|nan)\s*$/i],
]);

export function Parameters({ pipeline, analysis: { parameters } }: PageProps) {
  return (
    parameters.length > 0 && (
      <Section title="Parameters" count={parameters.length}>
        <div className="kale-Form">
          {parameters.map(parameter => (
            <ParameterField
              key={`${parameter.name} ${formatValue(parameter.default)}`}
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
  const { engines: installed, engine_details: engines } = props.analysis;
  const { preferences } = pipeline;
  const { scheduler, store, slowMarks } = preferences.values;
  const engine = findEngine(engines, preferences.values.engine);
  // The chosen engine is offered even if it is not installed, so that the menu shows it.
  const offered = [...new Set([...installed, engine.name])];
  return (
    <>
      <Parameters {...props} />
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
              <label className="kale-Check">
                <input
                  type="checkbox"
                  defaultChecked={pipeline.inputs.useCache}
                  onChange={event => (pipeline.inputs.useCache = event.target.checked)}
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
              defaultChecked={pipeline.inputs.sample}
              onChange={event => (pipeline.inputs.sample = event.target.checked)}
            />
            Sample inside statements
          </label>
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

function ParameterField({ parameter, pipeline }: { parameter: Parameter; pipeline: Pipeline }) {
  const { name, type, optional } = parameter;
  const defaultText = formatValue(parameter.default);
  // The field has its own state: the sidebar redraws a frame late, which would move the caret.
  const [text, setText] = useState(pipeline.inputs.overrides.get(name) ?? defaultText);
  const change = (typed: string) => {
    setText(typed);
    pipeline.inputs.override(name, typed === defaultText || (typed === '' && type !== 'str') ? null : typed);
  };
  const isInvalid =
    text !== '' && !(optional && text === 'None') && NUMBER_PATTERNS.get(type)?.test(text) === false;
  return (
    <div className="kale-Parameter" data-changed={text !== defaultText}>
      <Field label={name} hint={type === 'NoneType' ? 'any' : type}>
        {type === 'bool' && !optional ? (
          <input
            type="checkbox"
            checked={text === 'True'}
            onChange={event => change(formatValue(event.target.checked))}
          />
        ) : (
          <TextInput
            value={text}
            onChange={change}
            placeholder={type === 'str' ? '' : defaultText}
            aria-invalid={isInvalid}
            inputMode={NUMBER_PATTERNS.has(type) ? 'decimal' : 'text'}
          />
        )}
      </Field>
      <button
        className="kale-IconButton"
        disabled={text === defaultText}
        aria-label={`Reset ${name}`}
        title={`Back to ${defaultText}`}
        onClick={() => change(defaultText)}
      >
        <undoIcon.react tag="span" />
      </button>
      {isInvalid && (
        <p className="kale-Parameter-fault">This takes {type === 'int' ? 'a whole number' : 'a number'}.</p>
      )}
    </div>
  );
}
