/** The form for how a sweep searches, and for how long. */

import React from 'react';

import { asRecord, asText } from '../../notebook/metadata';
import { type SearchSettings, valueNamed, withValue } from '../../state/search-settings';
import { Section } from '../../ui/components';
import { Checkbox, NumberField, Select, withCurrentChoice } from '../../ui/fields';

const TPE = { n_startup_trials: 'Random trials first' };
/** The labels of the settings that only some algorithms have, by algorithm and key. */
const SETTINGS = new Map<string, Record<string, string>>([
  ['tpe', TPE],
  ['multivariate-tpe', TPE],
  ['cmaes', { sigma: 'Sigma' }],
  ['bayesianoptimization', { n_initial_points: 'Random trials first' }],
]);

export function AlgorithmForm({ search }: { search: SearchSettings }) {
  const { metadata, check } = search;
  // A function, as a click may come after a typed value and before the redraw.
  const algorithm = () => asRecord(search.metadata.algorithm);
  const name = asText(algorithm().algorithmName) || 'random';
  const choices = Object.entries(check?.algorithms ?? {}).map(([each, missingPackages]): [string, string] => [
    each,
    missingPackages.length ? `${each} (install ${missingPackages.join(', ')})` : each,
  ]);
  const count = (label: string, key: string, placeholder: string) => (
    <NumberField
      label={label}
      placeholder={placeholder}
      value={metadata[key]}
      onChange={value => search.set({ [key]: value })}
    />
  );
  // Older notebooks have the rule inside the algorithm.
  const stopping = () => asRecord(search.metadata.earlyStopping ?? algorithm().earlyStopping);
  const setStopping = (earlyStopping: unknown) =>
    search.set({ earlyStopping, algorithm: { ...algorithm(), earlyStopping: undefined } });
  const setting = (label: string, key: string, placeholder: string, holder = algorithm) => (
    <NumberField
      key={key}
      label={label}
      placeholder={placeholder}
      value={valueNamed(holder().algorithmSettings, key)}
      onChange={value => {
        const algorithmSettings = withValue(holder().algorithmSettings, key, asText(value));
        if (holder === algorithm) {
          search.setIn('algorithm', { algorithmSettings });
        } else {
          setStopping({ ...stopping(), algorithmSettings });
        }
      }}
    />
  );
  return (
    <Section title="Algorithm">
      <div className="kale-Form">
        <Select
          aria-label="Search with"
          choices={withCurrentChoice(name, choices)}
          value={name}
          onChange={algorithmName => search.setIn('algorithm', { algorithmName })}
        />
        <div className="kale-Columns">
          {count('Trials', 'maxTrialCount', metadata.maxTrialCount ? '' : String(check?.max_trials ?? ''))}
          {count('At a time', 'parallelTrialCount', '3')}
          {count('May fail', 'maxFailedTrialCount', '3')}
        </div>
        {name !== 'grid' && setting('Seed', 'random_state', 'another each time')}
        {Object.entries(SETTINGS.get(name) ?? {}).map(([key, label]) => setting(label, key, 'the default'))}
        <Checkbox
          label="Stop poor trials early"
          checked={!!stopping().algorithmName}
          onChange={checked =>
            setStopping(checked ? { ...stopping(), algorithmName: 'medianstop' } : undefined)
          }
        />
        {!!stopping().algorithmName && (
          <div className="kale-Columns">
            {setting('After points', 'start_step', '4', stopping)}
            {setting('After trials', 'min_trials_required', '3', stopping)}
          </div>
        )}
      </div>
    </Section>
  );
}
