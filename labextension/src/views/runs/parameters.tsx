/** The form for the parameters, and the values that the shown run had. */

import { undoIcon } from '@jupyterlab/ui-components';
import React, { useState } from 'react';

import type { Parameter, RunRecord } from '../../protocol';
import type { Pipeline } from '../../state/pipeline';
import { Section } from '../../ui/components';
import { Field, TextInput } from '../../ui/fields';
import { formatValue } from '../../ui/format';
import type { PageProps } from '../page-props';

/** The form. Each field also gives the value that `run` had, if that was another. */
export function Parameters({
  pipeline,
  analysis: { parameters },
  run,
}: PageProps & { run?: RunRecord | null }) {
  return (
    parameters.length > 0 && (
      <Section title="Parameters" count={parameters.length}>
        <div className="kale-Form">
          {parameters.map(parameter => (
            <ParameterField key={parameter.name} parameter={parameter} pipeline={pipeline} run={run} />
          ))}
        </div>
      </Section>
    )
  );
}

/** The shown run's values, less those that both the notebook and the form have too. */
export function RunParameters({ pipeline: { runs, inputs }, analysis }: PageProps) {
  const values = Object.entries(runs.run?.parameters ?? {}).flatMap(([name, value]) => {
    const text = formatValue(value);
    const own = analysis.parameters.find(each => each.name === name);
    const typed = inputs.typed.byName.get(name);
    const isAsInForm = !typed || (typed.check && formatValue(typed.check.value) === text);
    const isOwn = own && !own.computed && formatValue(own.default) === text;
    return isOwn && isAsInForm ? [] : [`${name} = ${text}`];
  });
  return (
    values.length > 0 && (
      <p className="kale-RunParameters">
        With{' '}
        {values.map((text, index) => (
          <React.Fragment key={text}>
            {index > 0 && ', '}
            <strong>{text}</strong>
          </React.Fragment>
        ))}
      </p>
    )
  );
}

function ParameterField({
  parameter,
  pipeline: { inputs },
  run,
}: {
  parameter: Parameter;
  pipeline: Pipeline;
  run?: RunRecord | null;
}) {
  const { name, type, optional, computed } = parameter;
  // A computed default has no text: an empty field leaves it to the notebook.
  const defaultText = computed ? '' : formatValue(parameter.default);
  // This state also redraws the field at once. The sidebar does so a frame late, which would move the caret.
  const [{ isEmptied }, setState] = useState({ isEmptied: false });
  const typed = inputs.typed.byName.get(name);
  const text = typed?.text ?? (isEmptied ? '' : defaultText);
  const change = (now: string) => {
    const isEmptied = now === '' && type !== 'str';
    inputs.typed.set(name, now === defaultText || isEmptied ? null : now);
    setState({ isEmptied });
  };
  const problem = typed?.check?.problem;
  const ran = new Map(Object.entries(run?.parameters ?? {}));
  const ranText = ran.has(name) ? formatValue(ran.get(name)) : null;
  const valueText = typed ? (typed.check ? formatValue(typed.check.value) : typed.text) : defaultText;
  const note = ranText !== null && ranText !== valueText ? `The shown run had ${ranText}.` : null;
  const message = problem ?? note;
  return (
    <div className="kale-Parameter" data-changed={text !== defaultText}>
      <Field
        label={name}
        hint={type === 'NoneType' ? 'any' : type === 'object' ? 'as its default' : type}
        problem={message ? { message, severity: problem ? 'error' : 'note' } : null}
      >
        {type === 'bool' && !optional && !computed ? (
          <input
            type="checkbox"
            checked={text === 'True'}
            onChange={event => change(formatValue(event.target.checked))}
          />
        ) : (
          <TextInput
            value={text}
            onChange={change}
            onBlur={() => setState({ isEmptied: false })}
            placeholder={computed || (type === 'str' ? '' : defaultText)}
            inputMode={type === 'int' || type === 'float' ? 'decimal' : 'text'}
          />
        )}
      </Field>
      <button
        className="kale-IconButton"
        disabled={text === defaultText}
        aria-label={`Reset ${name}`}
        title={`Back to ${computed || defaultText}`}
        onClick={() => change(defaultText)}
      >
        <undoIcon.react tag="span" />
      </button>
    </div>
  );
}
