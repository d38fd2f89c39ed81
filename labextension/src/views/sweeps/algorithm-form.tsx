/** The form for how a sweep searches, and for how long. */

import React from 'react';

import { type Search, valueNamed, withValue } from '../../state/search-settings';
import { recordOf, textOf } from '../../notebook/metadata';
import { Check, Select } from '../../ui/fields';
import { Section } from '../../ui/components';
import { NumberField } from './objective-form';
import { including } from './search-space-form';

const TPE = { n_startup_trials: 'Random trials first' };
const SETTINGS = new Map<string, Record<string, string>>([
  ['tpe', TPE],
  ['multivariate-tpe', TPE],
  ['cmaes', { sigma: 'Sigma' }],
  ['bayesianoptimization', { n_initial_points: 'Random trials first' }],
]);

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
