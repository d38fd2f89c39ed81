/** The volumes that every step's pod mounts. */

import React from 'react';

import type { Pipeline } from '../../state/pipeline';
import { type Stored, textOf } from '../../notebook/metadata';
import { Check, Field, RemoveButton, Select, SettledInput } from '../../ui/fields';
import { Section } from '../../ui/components';

const VOLUME_TYPES: [string, string][] = [
  ['pvc', 'An existing claim'],
  ['new_pvc', 'A new claim'],
  ['clone', 'A copy of a claim'],
  ['pv', 'A claim on a volume'],
];
const ACCESS_MODES = {
  '': 'Default',
  rwm: 'Many nodes write',
  rwo: 'One node writes',
  rom: 'Many nodes read',
};

export function Volumes({ pipeline, volumes }: { pipeline: Pipeline; volumes: Stored[] }) {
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
                      ...(chosen !== 'pvc' && !volume.size && { size: 1, size_type: 'Gi' }),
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
              <Field label={type === 'pv' ? 'Volume' : 'Claim'}>
                <SettledInput value={textOf(volume.name)} onChange={claim => set({ name: claim })} />
              </Field>
              <Field label="Mount point">
                <SettledInput
                  value={textOf(volume.mount_point)}
                  onChange={mount_point => set({ mount_point })}
                />
              </Field>
              {type && type !== 'pvc' && (
                <>
                  <Field label="Size" hint={textOf(volume.size_type)}>
                    <SettledInput
                      type="number"
                      min={1}
                      value={textOf(volume.size)}
                      onChange={size => set({ size: Math.max(Math.round(Number(size)), 1) })}
                    />
                  </Field>
                  <Field label="Access">
                    <Select<string>
                      choices={ACCESS_MODES}
                      value={textOf(volume.volume_access_mode)}
                      onChange={mode => set({ volume_access_mode: mode || undefined })}
                    />
                  </Field>
                  <Field label="Storage class">
                    <SettledInput
                      value={textOf(volume.storage_class_name)}
                      placeholder="the default"
                      onChange={text => set({ storage_class_name: text.trim() || undefined })}
                    />
                  </Field>
                </>
              )}
              <Check
                label="Path in KALE_VOLUME_…"
                checked={volume.expose_as_env_var === true}
                onChange={checked => set({ expose_as_env_var: checked })}
              />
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
