/** The form for which parameters are swept, and over which values. */

import React from 'react';

import type { Parameter } from '../../protocol';
import { firstSpace, listed, type Search } from '../../state/search-settings';
import { listOf, recordOf, type Stored, textOf } from '../../notebook/metadata';
import { Check, Field, Select, SettledInput } from '../../ui/fields';
import { Section } from '../../ui/components';
import { spell } from '../runs/options';

const KINDS: [string, string][] = [
  ['double', 'A range of numbers'],
  ['int', 'A range of whole numbers'],
  ['categorical', 'A list of choices'],
  ['discrete', 'An ordered list'],
];
const BOUNDS = { min: 'From', max: 'To', step: 'Step' };
const ITEM = /\s*"((?:""|[^"])*)"\s*(?=,|$)|(?:\[[^\]]*\]|[^,])+/g;

/** With commas between them, and quotes as in a CSV file. */
function listText(values: string[]): string {
  const isPlain = (text: string) => text && text === text.trim() && !/[,"[]/.test(text);
  return values.map(text => (isPlain(text) ? text : `"${text.replaceAll('"', '""')}"`)).join(', ');
}

function valuesIn(text: string): string[] {
  return [...text.matchAll(ITEM)]
    .filter(([whole]) => whole.trim())
    .map(([whole, quoted]) => quoted?.replaceAll('""', '"') ?? whole.trim());
}

/** A stored value that is none of the choices is offered too, so that it shows. */
export function including(value: string, choices: [string, string][]): [string, string][] {
  return choices.some(([key]) => key === value) ? choices : [[value, value], ...choices];
}

export function Spaces({ search, parameters }: { search: Search; parameters: Parameter[] }) {
  const { spaces } = search;
  // Also those that the notebook no longer has, so that they can be taken out.
  const names = new Set([...parameters.map(({ name }) => name), ...spaces.map(({ name }) => textOf(name))]);
  return (
    <Section title="Parameters to sweep" count={spaces.length}>
      <div className="kale-Form">
        {[...names].map(name => {
          const parameter = parameters.find(each => each.name === name);
          const space = spaces.find(each => textOf(each.name) === name);
          return (
            <fieldset key={name} className="kale-Space" aria-label={`Values of ${name}`}>
              <div className="kale-Row">
                <Check
                  label={name}
                  checked={!!space}
                  onChange={checked =>
                    checked && parameter ? search.include(parameter) : search.exclude(name)
                  }
                />
                <span className="kale-Space-own kale-mod-quiet">
                  {parameter ? `${parameter.type}, now ${spell(parameter.default)}` : 'not in the notebook'}
                </span>
              </div>
              {space && parameter && <Space search={search} parameter={parameter} space={space} />}
            </fieldset>
          );
        })}
      </div>
    </Section>
  );
}

function Space({ search, parameter, space }: { search: Search; parameter: Parameter; space: Stored }) {
  const { name } = parameter;
  const [kind, feasible] = [textOf(space.parameterType), recordOf(space.feasibleSpace)];
  const isRange = (some: string) => some === 'int' || some === 'double';
  const changeKind = (parameterType: string) => {
    const first = firstSpace(parameter).feasibleSpace;
    // Katib refuses a space that has the keys of both.
    const none = {
      min: undefined,
      max: undefined,
      step: undefined,
      distribution: undefined,
      list: undefined,
    };
    const start = isRange(parameterType)
      ? { ...first, list: undefined }
      : { list: first.list ?? [listed(parameter.default)] };
    const isAlike = isRange(parameterType) === isRange(kind);
    search.changeSpace(name, isAlike ? {} : { ...none, ...start }, { parameterType });
  };
  return (
    <>
      <Select
        aria-label="Kind of values"
        choices={including(kind, KINDS)}
        value={kind}
        onChange={changeKind}
      />
      {isRange(kind) ? (
        <>
          <div className="kale-Columns">
            {Object.entries(BOUNDS).map(([key, label]) => (
              <Field key={key} label={label}>
                <SettledInput
                  inputMode="decimal"
                  value={textOf(feasible[key])}
                  placeholder={key !== 'step' ? '' : kind === 'int' ? '1' : 'any'}
                  onChange={text => search.changeSpace(name, { [key]: text.trim() || undefined })}
                />
              </Field>
            ))}
          </div>
          <Check
            label="Log scale"
            checked={/^log/i.test(textOf(feasible.distribution))}
            onChange={checked =>
              search.changeSpace(name, { distribution: checked ? 'logUniform' : undefined })
            }
          />
        </>
      ) : (
        <Field label="Values" hint="with commas">
          <SettledInput
            value={listText(listOf(feasible.list).map(listed))}
            onChange={text => search.changeSpace(name, { list: valuesIn(text) })}
          />
        </Field>
      )}
    </>
  );
}
