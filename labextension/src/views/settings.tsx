/** The pipeline's settings, which are kept in the notebook's metadata under Kale's names. */

import { PathExt } from '@jupyterlab/coreutils';
import React from 'react';

import type { Pipeline } from '../state/pipeline';
import { Field, RemoveButton, Select, SettledInput } from './fields';
import { CommandButton, type PageProps, Section } from './layout';

type Stored = Record<string, unknown>;

const VOLUME_TYPES: [string, string][] = [
  ['pvc', 'An existing claim'],
  ['new_pvc', 'A new claim'],
];

function textOf(value: unknown): string {
  return typeof value === 'string' || typeof value === 'number' ? String(value) : '';
}

function recordOf(value: unknown): Stored {
  return value && typeof value === 'object' ? (value as Stored) : {};
}

export function Settings({ pipeline }: PageProps) {
  const stored = pipeline.editor.settings;
  const { toUndo, toRedo } = pipeline.editor.edits;
  const field = (
    label: string,
    key: string,
    placeholder: string,
    older?: unknown,
    also?: (text: string) => Stored,
  ) => (
    <Field label={label}>
      <SettledInput
        value={textOf(stored[key]) || textOf(older)}
        placeholder={placeholder}
        onChange={text =>
          void pipeline.editor.configure(`Set the ${label.toLowerCase()}`, {
            [key]: text.trim() || undefined,
            ...also?.(text.trim()),
          })
        }
      />
    </Field>
  );
  // Kale keeps an experiment's name in two places, and its id is that of the old name.
  const experiment = (name: string) => ({
    experiment: stored.experiment && name ? { id: 'new', name } : undefined,
  });
  return (
    <>
      <Section title="Pipeline">
        <div className="kale-Form">
          {field('Name', 'pipeline_name', PathExt.basename(pipeline.panel.context.localPath, '.ipynb'))}
          {field('Description', 'pipeline_description', 'none')}
          {field('Experiment', 'experiment_name', 'none', recordOf(stored.experiment).name, experiment)}
          {field('Image', 'base_image', 'a plain Python image', stored.docker_image, () => ({
            docker_image: undefined,
          }))}
        </div>
      </Section>
      <Volumes
        pipeline={pipeline}
        volumes={Array.isArray(stored.volumes) ? stored.volumes.map(recordOf) : []}
      />
      <div className="kale-Form">
        <div className="kale-Row">
          <CommandButton command="undo" title={toUndo ?? undefined}>
            Undo
          </CommandButton>
          <CommandButton command="redo" title={toRedo ?? undefined}>
            Redo
          </CommandButton>
        </div>
        <p className="kale-mod-quiet">
          These are saved with the notebook. They matter only on Kubeflow; running here needs none of them.
          Compile does not apply the experiment and the volumes yet.
        </p>
      </div>
    </>
  );
}

function Volumes({ pipeline, volumes }: { pipeline: Pipeline; volumes: Stored[] }) {
  const save = (title: string, list: Stored[]) =>
    void pipeline.editor.configure(title, { volumes: list.length ? list : undefined });
  let name = 'data';
  for (
    let number = 2;
    volumes.some(other => other.name === name || other.mount_point === `/${name}`);
    number++
  ) {
    name = `data-${number}`;
  }
  const added = { type: 'pvc', name, mount_point: `/${name}` };
  return (
    <Section title="Volumes" count={volumes.length}>
      <div className="kale-Form">
        {volumes.map((volume, place) => {
          const set = (values: Stored) =>
            save(
              'Change a volume',
              volumes.map(other => (other === volume ? { ...volume, ...values } : other)),
            );
          const type = textOf(volume.type);
          return (
            <fieldset key={place} className="kale-Volume" aria-label={`Volume ${place + 1}`}>
              <div className="kale-Row">
                <Select
                  aria-label="Kind of volume"
                  choices={
                    VOLUME_TYPES.some(([known]) => known === type)
                      ? VOLUME_TYPES
                      : [[type, type], ...VOLUME_TYPES]
                  }
                  value={type}
                  onChange={chosen =>
                    set({
                      ...(chosen === 'new_pvc' && !volume.size && { size: 1, size_type: 'Gi' }),
                      type: chosen,
                    })
                  }
                />
                <RemoveButton
                  label={`Remove volume ${place + 1}`}
                  onClick={() =>
                    save(
                      'Remove a volume',
                      volumes.filter(other => other !== volume),
                    )
                  }
                />
              </div>
              <Field label="Claim">
                <SettledInput value={textOf(volume.name)} onChange={claim => set({ name: claim })} />
              </Field>
              <Field label="Mount point">
                <SettledInput
                  value={textOf(volume.mount_point)}
                  onChange={mount_point => set({ mount_point })}
                />
              </Field>
              {type === 'new_pvc' && (
                <Field label="Size" hint={textOf(volume.size_type)}>
                  <SettledInput
                    type="number"
                    min={1}
                    value={textOf(volume.size)}
                    onChange={size => set({ size: Math.max(Math.round(Number(size)), 1) })}
                  />
                </Field>
              )}
            </fieldset>
          );
        })}
        <button className="kale-Link" onClick={() => save('Add a volume', [...volumes, added])}>
          Add a volume
        </button>
      </div>
    </Section>
  );
}
