/** The form for what a sweep looks for. */

import React, { useState } from 'react';

import { type Search, valueNamed, withValue } from '../../state/search-settings';
import { listOf, recordOf, textOf } from '../../notebook/metadata';
import { Check, Field, Select, SettledInput } from '../../ui/fields';
import { Section } from '../../ui/components';
import { including } from './search-space-form';

const OTHER_METRIC = '\0';
const DIRECTIONS: [string, string][] = [
  ['minimize', 'Minimize'],
  ['maximize', 'Maximize'],
];
const STRATEGIES = { '': 'The best', latest: 'The last', min: 'The lowest', max: 'The highest' };

/** Text that is no number is stored too, for the server to say what is wrong with it. */
export function NumberField(props: {
  label: string;
  value: unknown;
  usual: string;
  onChange: (value: unknown) => void;
}) {
  const settle = (text: string) => (!text ? undefined : Number.isFinite(Number(text)) ? Number(text) : text);
  return (
    <Field label={props.label}>
      <SettledInput
        inputMode="decimal"
        value={textOf(props.value)}
        placeholder={props.usual}
        onChange={text => props.onChange(settle(text.trim()))}
      />
    </Field>
  );
}

export function Objective({ search }: { search: Search }) {
  const [isTyping, setTyping] = useState(false);
  const objective = recordOf(search.stored.objective);
  const set = (values: Record<string, unknown>) => search.setIn('objective', values);
  const [metric, direction] = [textOf(objective.objectiveMetricName), textOf(objective.type).toLowerCase()];
  const additional = listOf(objective.additionalMetricNames).map(textOf);
  // A metric goes by two names. The one that the search uses stands.
  const byName = [...(search.check?.metrics ?? []), ...additional, metric].filter(Boolean);
  const known = [...new Map(byName.map(name => [name.toLowerCase().replaceAll('_', '-'), name])).values()];
  const choices = including(
    metric,
    known.map((name): [string, string] => [name, name]),
  );
  const setMetric = (name: string) => {
    setTyping(name === OTHER_METRIC);
    if (name !== OTHER_METRIC) {
      set({
        objectiveMetricName: name.trim(),
        additionalMetricNames: additional.filter(other => other !== name),
      });
    }
  };
  // By default the objective's direction would count, and give an accuracy's worst value beside a loss.
  const setListed = (name: string, listed: boolean) => {
    const strategy = listed ? valueNamed(objective.metricStrategies, name) || 'latest' : '';
    set({
      additionalMetricNames: listed ? [...additional, name] : additional.filter(other => other !== name),
      metricStrategies: withValue(objective.metricStrategies, name, strategy),
    });
  };
  return (
    <Section title="Objective">
      <div className="kale-Form">
        <Select
          aria-label="Direction"
          choices={including(direction, DIRECTIONS)}
          value={direction}
          onChange={type => set({ type })}
        />
        {isTyping ? (
          <SettledInput aria-label="Metric" autoFocus value={metric} onChange={setMetric} />
        ) : (
          <Select
            aria-label="Metric"
            choices={[...choices, [OTHER_METRIC, 'Another, which is logged…']]}
            value={metric}
            onChange={setMetric}
          />
        )}
        <div className="kale-Columns">
          <NumberField
            label="Stop at"
            usual="no goal"
            value={objective.goal}
            onChange={goal => set({ goal })}
          />
          <Field label="Value to count">
            <Select<string>
              choices={STRATEGIES}
              value={valueNamed(objective.metricStrategies, metric).toLowerCase()}
              onChange={value =>
                set({ metricStrategies: withValue(objective.metricStrategies, metric, value) })
              }
            />
          </Field>
        </div>
        {known
          .filter(name => name !== metric)
          .map(name => (
            <Check
              key={name}
              label={`Also list ${name}`}
              checked={additional.includes(name)}
              onChange={checked => setListed(name, checked)}
            />
          ))}
      </div>
    </Section>
  );
}
