/** The form for which parameters are swept, and over which values. */

import React from 'react';

import { asList, asRecord, asText, type Metadata } from '../../notebook/metadata';
import type { Parameter } from '../../protocol';
import { asListItem, defaultSpace, type SearchSettings } from '../../state/search-settings';
import { Section } from '../../ui/components';
import { Checkbox, CommitInput, Field, Select, withCurrentChoice } from '../../ui/fields';
import { formatValue } from '../../ui/format';

const KINDS: [string, string][] = [
  ['double', 'A range of numbers'],
  ['int', 'A range of whole numbers'],
  ['categorical', 'A list of choices'],
  ['discrete', 'An ordered list'],
];
const BOUNDS = { min: 'From', max: 'To', step: 'Step' };
const ITEM = /\s*"((?:""|[^"])*)"\s*(?=,|$)|(?:\[[^\]]*\]|[^,])+/g;

/** Values as one text, with commas between them and quotes as in a CSV file. `parseList` reads it back. */
function formatList(values: string[]): string {
  const isPlain = (text: string) => text && text === text.trim() && !/[,"[]/.test(text);
  return values.map(text => (isPlain(text) ? text : `"${text.replaceAll('"', '""')}"`)).join(', ');
}

function parseList(text: string): string[] {
  return [...text.matchAll(ITEM)]
    .filter(([whole]) => whole.trim())
    .map(([whole, quoted]) => quoted?.replaceAll('""', '"') ?? whole.trim());
}

export function SearchSpaceForm({ search, parameters }: { search: SearchSettings; parameters: Parameter[] }) {
  const { spaces } = search;
  // Swept parameters that the notebook no longer has are listed too, so that they can be taken out.
  const names = new Set([...parameters.map(({ name }) => name), ...spaces.map(({ name }) => asText(name))]);
  return (
    <Section title="Parameters to sweep" count={spaces.length}>
      <div className="kale-Form">
        {[...names].map(name => {
          const parameter = parameters.find(each => each.name === name);
          const space = spaces.find(each => asText(each.name) === name);
          return (
            <fieldset key={name} className="kale-Space" aria-label={`Values of ${name}`}>
              <div className="kale-Row">
                <Checkbox
                  label={name}
                  checked={!!space}
                  onChange={checked => {
                    if (checked && parameter) {
                      search.include(parameter);
                    } else {
                      search.exclude(name);
                    }
                  }}
                />
                <span className="kale-Space-own kale-mod-quiet">
                  {parameter
                    ? `${parameter.type}, now ${parameter.computed || formatValue(parameter.default)}`
                    : 'not in the notebook'}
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

function Space({
  search,
  parameter,
  space,
}: {
  search: SearchSettings;
  parameter: Parameter;
  space: Metadata;
}) {
  const { name } = parameter;
  const kind = asText(space.parameterType);
  const feasible = asRecord(space.feasibleSpace);
  const defaultStep = kind === 'int' ? '1' : 'any';
  const isRange = (some: string) => some === 'int' || some === 'double';
  const changeKind = (parameterType: string) => {
    const first = defaultSpace(parameter).feasibleSpace;
    // Katib refuses a space that has the keys of both a range and a list.
    const none = {
      min: undefined,
      max: undefined,
      step: undefined,
      distribution: undefined,
      list: undefined,
    };
    const start = isRange(parameterType)
      ? { ...first, list: undefined }
      : { list: first.list ?? (parameter.computed ? [] : [asListItem(parameter.default)]) };
    const isAlike = isRange(parameterType) === isRange(kind);
    search.changeSpace(name, isAlike ? {} : { ...none, ...start }, { parameterType });
  };
  return (
    <>
      <Select
        aria-label="Kind of values"
        choices={withCurrentChoice(kind, KINDS)}
        value={kind}
        onChange={changeKind}
      />
      {isRange(kind) ? (
        <>
          <div className="kale-Columns">
            {Object.entries(BOUNDS).map(([key, label]) => (
              <Field key={key} label={label}>
                <CommitInput
                  inputMode="decimal"
                  value={asText(feasible[key])}
                  placeholder={key === 'step' ? defaultStep : ''}
                  onChange={text => search.changeSpace(name, { [key]: text.trim() || undefined })}
                />
              </Field>
            ))}
          </div>
          <Checkbox
            label="Log scale"
            checked={/^log/i.test(asText(feasible.distribution))}
            onChange={checked =>
              search.changeSpace(name, { distribution: checked ? 'logUniform' : undefined })
            }
          />
        </>
      ) : (
        <Field label="Values" hint="with commas">
          <CommitInput
            value={formatList(asList(feasible.list).map(asListItem))}
            onChange={text => search.changeSpace(name, { list: parseList(text) })}
          />
        </Field>
      )}
    </>
  );
}
