/** The fields that say how a submitted package is made. Kubeflow's form and Katib's share their values. */

import React, { useReducer } from 'react';

import type { RunInputs } from '../../state/run-inputs';
import { Checkbox, Field, TextInput } from '../../ui/fields';

export function PackageOptions({ inputs }: { inputs: RunInputs }) {
  // The fields have their own state: the sidebar redraws a frame late, which would move the caret.
  const [, redraw] = useReducer((count: number) => count + 1, 0);
  const set = (values: Partial<RunInputs['packaging']>) => {
    Object.assign(inputs.packaging, values);
    redraw();
  };
  const { cache, store } = inputs.packaging;
  return (
    <>
      <Field label="Store" hint="for the worker, code and files">
        <TextInput
          value={store}
          placeholder="a bucket, or a folder on a volume"
          onChange={text => set({ store: text })}
        />
      </Field>
      <Checkbox label="Use Kubeflow's cache" checked={cache} onChange={checked => set({ cache: checked })} />
    </>
  );
}
