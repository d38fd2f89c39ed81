/** The form for the volumes that every step's pod mounts. */

import React from 'react';

import { asText, type Metadata } from '../../notebook/metadata';
import type { Pipeline } from '../../state/pipeline';
import { Section } from '../../ui/components';
import { Checkbox, CommitInput, Field, RemoveButton, Select, withCurrentChoice } from '../../ui/fields';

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

/** A name for a new volume that no other has, as its name or as its mount point. */
function unusedName(volumes: Metadata[]): string {
  const isTaken = (name: string) =>
    volumes.some(other => other.name === name || other.mount_point === `/${name}`);
  let name = 'data';
  for (let number = 2; isTaken(name); number++) {
    name = `data-${number}`;
  }
  return name;
}

export function Volumes({ pipeline, volumes }: { pipeline: Pipeline; volumes: Metadata[] }) {
  const save = (title: string, list: Metadata[]) =>
    void pipeline.editor.configure(title, { volumes: list.length ? list : undefined });
  const name = unusedName(volumes);
  const added = { type: 'pvc', name, mount_point: `/${name}` };
  return (
    <Section title="Volumes" count={volumes.length}>
      <div className="kale-Form">
        {volumes.map((volume, index) => {
          const set = (values: Metadata) =>
            save(
              'Change a volume',
              volumes.map(other => (other === volume ? { ...volume, ...values } : other)),
            );
          const type = asText(volume.type);
          return (
            <fieldset key={index} className="kale-Volume" aria-label={`Volume ${index + 1}`}>
              <div className="kale-Row">
                <Select
                  aria-label="Kind of volume"
                  choices={withCurrentChoice(type, VOLUME_TYPES)}
                  value={type}
                  onChange={chosen =>
                    set({
                      ...(chosen !== 'pvc' && !volume.size && { size: 1, size_type: 'Gi' }),
                      type: chosen,
                    })
                  }
                />
                <RemoveButton
                  label={`Remove volume ${index + 1}`}
                  onClick={() =>
                    save(
                      'Remove a volume',
                      volumes.filter(other => other !== volume),
                    )
                  }
                />
              </div>
              <Field label={type === 'pv' ? 'Volume' : 'Claim'}>
                <CommitInput value={asText(volume.name)} onChange={claim => set({ name: claim })} />
              </Field>
              <Field label="Mount point">
                <CommitInput
                  value={asText(volume.mount_point)}
                  onChange={mount_point => set({ mount_point })}
                />
              </Field>
              {type && type !== 'pvc' && (
                <>
                  <Field label="Size" hint={asText(volume.size_type)}>
                    <CommitInput
                      type="number"
                      min={1}
                      value={asText(volume.size)}
                      onChange={size => set({ size: Math.max(Math.round(Number(size)), 1) })}
                    />
                  </Field>
                  <Field label="Access">
                    <Select<string>
                      choices={ACCESS_MODES}
                      value={asText(volume.volume_access_mode)}
                      onChange={mode => set({ volume_access_mode: mode || undefined })}
                    />
                  </Field>
                  <Field label="Storage class">
                    <CommitInput
                      value={asText(volume.storage_class_name)}
                      placeholder="the default"
                      onChange={text => set({ storage_class_name: text.trim() || undefined })}
                    />
                  </Field>
                </>
              )}
              <Checkbox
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
