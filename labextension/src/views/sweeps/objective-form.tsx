/** The form for a sweep's objective: the metric, its direction and its goal. */

import React, { useState } from 'react';

import { asList, asRecord, asText } from '../../notebook/metadata';
import { type SearchSettings, valueNamed, withValue } from '../../state/search-settings';
import { Section } from '../../ui/components';
import { Checkbox, CommitInput, Field, NumberField, Select, withCurrentChoice } from '../../ui/fields';

/** The key of the menu's choice that lets the user type a name. */
const OTHER_METRIC = '\0';
const DIRECTIONS: [string, string][] = [
  ['minimize', 'Minimize'],
  ['maximize', 'Maximize'],
];
const STRATEGIES = { latest: 'The last', min: 'The lowest', max: 'The highest' };

const folded = (name: string) => name.toLowerCase().replaceAll('_', '-');

export function ObjectiveForm({ search }: { search: SearchSettings }) {
  const [isTyping, setTyping] = useState(false);
  const objective = asRecord(search.metadata.objective);
  const set = (values: Record<string, unknown>) => search.setIn('objective', values);
  const metric = asText(objective.objectiveMetricName);
  const direction = asText(objective.type).toLowerCase();
  const additional = asList(objective.additionalMetricNames).map(asText);
  // A metric has two spellings, such as test_loss and test-loss. The one that the search uses is listed.
  const byName = [...(search.check?.metrics ?? []), ...additional, metric].filter(Boolean);
  const known = [...new Map(byName.map(name => [folded(name), name])).values()];
  const isPipelineMetric = search.check?.pipeline_metrics.map(folded).includes(folded(metric));
  const choices = withCurrentChoice(
    metric,
    known.map((name): [string, string] => [name, search.labelOf(name)]),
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
  // An additional metric gets the strategy "latest". By default the objective's direction would count, and
  // give an accuracy's worst value beside a loss.
  const setAdditional = (name: string, isAdditional: boolean) => {
    const strategy = isAdditional ? valueNamed(objective.metricStrategies, name) || 'latest' : '';
    set({
      additionalMetricNames: isAdditional
        ? [...additional, name]
        : additional.filter(other => other !== name),
      metricStrategies: withValue(objective.metricStrategies, name, strategy),
    });
  };
  return (
    <Section title="Objective">
      <div className="kale-Form">
        <Select
          aria-label="Direction"
          choices={withCurrentChoice(direction, DIRECTIONS)}
          value={direction}
          onChange={type => set({ type })}
        />
        {isTyping ? (
          <CommitInput aria-label="Metric" autoFocus value={metric} onChange={setMetric} />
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
            placeholder="no goal"
            value={objective.goal}
            onChange={goal => set({ goal })}
          />
          <Field label="Value to count">
            <Select<string>
              choices={{ '': isPipelineMetric ? 'The final' : 'The best', ...STRATEGIES }}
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
            <Checkbox
              key={name}
              label={`Also list ${search.labelOf(name)}`}
              checked={additional.includes(name)}
              onChange={checked => setAdditional(name, checked)}
            />
          ))}
      </div>
    </Section>
  );
}
