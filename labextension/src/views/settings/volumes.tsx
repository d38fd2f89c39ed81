/** The form for the volumes that every step's pod mounts. */

import React from 'react';

import { asRecords, asText, type Metadata } from '../../notebook/metadata';
import type { SettingProblem } from '../../protocol';
import type { Pipeline } from '../../state/pipeline';
import { Section } from '../../ui/components';
import {
  Checkbox,
  CommitInput,
  Field,
  NumberField,
  RemoveButton,
  Select,
  withCurrentChoice,
} from '../../ui/fields';
import { useProblemOf } from './problems';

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

export function Volumes({ pipeline: { editor } }: { pipeline: Pipeline }) {
  const problemOf = useProblemOf();
  const volumes = asRecords(editor.settings.volumes);
  // The list is read again, as a click may come after a typed value and before the redraw.
  const change = (title: string, changed: (now: Metadata[]) => Metadata[]) => {
    const list = changed(asRecords(editor.settings.volumes));
    void editor.configure(title, { volumes: list.length ? list : undefined });
  };
  const add = (now: Metadata[]) => {
    const name = unusedName(now);
    return [...now, { type: 'pvc', name, mount_point: `/${name}` }];
  };
  return (
    <Section title="Volumes" count={volumes.length}>
      <div className="kale-Form">
        {volumes.map((volume, index) => (
          <Volume
            key={index}
            number={index + 1}
            volume={volume}
            problemOf={key => problemOf(`volumes.${index}.${key}`)}
            set={values =>
              change('Change a volume', now =>
                now.map((each, at) => (at === index ? { ...each, ...values } : each)),
              )
            }
            remove={() => change('Remove a volume', now => now.filter((_, at) => at !== index))}
          />
        ))}
        <button className="kale-Link" onClick={() => change('Add a volume', add)}>
          Add a volume
        </button>
      </div>
    </Section>
  );
}

interface VolumeProps {
  number: number;
  volume: Metadata;
  problemOf: (key: string) => SettingProblem | undefined;
  set: (values: Metadata) => void;
  remove: () => void;
}

function Volume({ number, volume, problemOf, set, remove }: VolumeProps) {
  const type = asText(volume.type);
  const mode = asText(volume.volume_access_mode);
  const field = (label: string, key: string, placeholder?: string) => (
    <Field label={label} problem={problemOf(key)}>
      <CommitInput
        value={asText(volume[key])}
        placeholder={placeholder}
        onChange={text => set({ [key]: text.trim() || undefined })}
      />
    </Field>
  );
  return (
    <fieldset className="kale-Volume" aria-label={`Volume ${number}`}>
      <div className="kale-Row">
        <Select
          aria-label="Kind of volume"
          choices={withCurrentChoice(type, VOLUME_TYPES)}
          value={type}
          onChange={chosen =>
            set({ ...(chosen !== 'pvc' && !volume.size && { size: 1, size_type: 'Gi' }), type: chosen })
          }
        />
        <RemoveButton label={`Remove volume ${number}`} onClick={remove} />
      </div>
      {field(type === 'pv' ? 'Volume' : 'Claim', 'name')}
      {field('Mount point', 'mount_point')}
      {type && type !== 'pvc' && (
        <>
          <NumberField
            label="Size"
            hint={asText(volume.size_type)}
            problem={problemOf('size')}
            placeholder=""
            value={volume.size}
            onChange={size => set({ size })}
          />
          <Field label="Access" problem={problemOf('volume_access_mode')}>
            <Select
              choices={withCurrentChoice(mode, Object.entries(ACCESS_MODES))}
              value={mode}
              onChange={chosen => set({ volume_access_mode: chosen || undefined })}
            />
          </Field>
          {field('Storage class', 'storage_class_name', type === 'pv' ? 'none' : 'standard')}
        </>
      )}
      <Checkbox
        label="Path in KALE_VOLUME_…"
        checked={volume.expose_as_env_var === true}
        onChange={checked => set({ expose_as_env_var: checked })}
      />
    </fieldset>
  );
}
