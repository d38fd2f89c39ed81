/** The form for what a sweep looks for, and how. */

import React, { useState } from 'react';

import { type Search, valueNamed, withValue } from '../state/search';
import { listOf, recordOf, textOf } from '../state/stored';
import { Check, Field, Select, SettledInput } from '../views/fields';
import { Section } from '../views/layout';
import { including } from './spaces';

const OTHER_METRIC = '\0';
const DIRECTIONS: [string, string][] = [
  ['minimize', 'Minimize'],
  ['maximize', 'Maximize'],
];
const STRATEGIES = { '': 'The best', latest: 'The last', min: 'The lowest', max: 'The highest' };
const TPE = { n_startup_trials: 'Random trials first' };
const SETTINGS = new Map<string, Record<string, string>>([
  ['tpe', TPE],
  ['multivariate-tpe', TPE],
  ['cmaes', { sigma: 'Sigma' }],
  ['bayesianoptimization', { n_initial_points: 'Random trials first' }],
]);

/** Text that is no number is stored too, for the server to say what is wrong with it. */
function NumberField(props: {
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
              onChange={checked =>
                set({
                  additionalMetricNames: checked
                    ? [...additional, name]
                    : additional.filter(other => other !== name),
                })
              }
            />
          ))}
      </div>
    </Section>
  );
}

export function Algorithm({ search }: { search: Search }) {
  const { stored, check } = search;
  const algorithm = recordOf(stored.algorithm);
  const name = textOf(algorithm.algorithmName) || 'random';
  const choices = Object.entries(check?.algorithms ?? {}).map(([each, lacking]): [string, string] => [
    each,
    lacking.length ? `${each} (install ${lacking.join(', ')})` : each,
  ]);
  const count = (label: string, key: string, usual: string) => (
    <NumberField
      label={label}
      usual={usual}
      value={stored[key]}
      onChange={value => search.set({ [key]: value })}
    />
  );
  // Older notebooks have the rule inside the algorithm.
  const stopping = recordOf(stored.earlyStopping ?? algorithm.earlyStopping);
  const setStopping = (earlyStopping: unknown) =>
    search.set({ earlyStopping, algorithm: { ...algorithm, earlyStopping: undefined } });
  const setting = (label: string, key: string, usual: string, holder = algorithm) => (
    <NumberField
      key={key}
      label={label}
      usual={usual}
      value={valueNamed(holder.algorithmSettings, key)}
      onChange={value => {
        const algorithmSettings = withValue(holder.algorithmSettings, key, textOf(value));
        return holder === algorithm
          ? search.setIn('algorithm', { algorithmSettings })
          : setStopping({ ...stopping, algorithmSettings });
      }}
    />
  );
  return (
    <Section title="Algorithm">
      <div className="kale-Form">
        <Select
          aria-label="Search with"
          choices={including(name, choices)}
          value={name}
          onChange={algorithmName => search.setIn('algorithm', { algorithmName })}
        />
        <div className="kale-Columns">
          {count('Trials', 'maxTrialCount', stored.maxTrialCount ? '' : String(check?.max_trials ?? ''))}
          {count('At a time', 'parallelTrialCount', '3')}
          {count('May fail', 'maxFailedTrialCount', '3')}
        </div>
        {name !== 'grid' && setting('Seed', 'random_state', 'another each time')}
        {Object.entries(SETTINGS.get(name) ?? {}).map(([key, label]) => setting(label, key, 'the default'))}
        <Check
          label="Stop poor trials early"
          checked={!!stopping.algorithmName}
          onChange={checked =>
            setStopping(checked ? { ...stopping, algorithmName: 'medianstop' } : undefined)
          }
        />
        {!!stopping.algorithmName && (
          <div className="kale-Columns">
            {setting('After points', 'start_step', '4', stopping)}
            {setting('After trials', 'min_trials_required', '3', stopping)}
          </div>
        )}
      </div>
    </Section>
  );
}
