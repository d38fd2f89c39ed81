/** The pipeline's settings, which are kept in the notebook's metadata under Kale's names. */

import { PathExt } from '@jupyterlab/coreutils';
import React from 'react';

import type { Pipeline } from '../../state/pipeline';
import { recordOf, type Stored, textOf } from '../../notebook/metadata';
import { Check, Field, SettledInput } from '../../ui/fields';
import { CommandButton, type PageProps, Section } from '../../ui/components';
import { Volumes } from './volumes';

interface SettingProps {
  pipeline: Pipeline;
  label: string;
  name: string;
  placeholder: string;
  hint?: string;
  /** The id of a datalist. */
  list?: string;
  /** It is stored as a list, and typed with commas. */
  many?: boolean;
  /** The value under an older name. */
  older?: unknown;
  also?: (text: string) => Stored;
}

const WITH_PASSWORD = /(^|\/\/)[^/\s]*@/;
const ADDRESSES = ['kfp_host', 'pip_index_urls', 'pipeline_root'];

function Setting({ pipeline, label, name, placeholder, hint, list, many, older, also }: SettingProps) {
  const value = pipeline.editor.settings[name];
  const save = (text: string) => {
    const items = (many ? text.split(',') : [text]).map(item => item.trim()).filter(Boolean);
    if (ADDRESSES.includes(name) && items.some(item => WITH_PASSWORD.test(item))) {
      return pipeline.refuse('That address holds a user or password, so it was not saved in the notebook.');
    }
    void pipeline.editor.configure(`Set the ${label.toLowerCase()}`, {
      [name]: many && items.length ? items : items[0],
      ...also?.(text.trim()),
    });
  };
  return (
    <Field label={label} hint={hint}>
      <SettledInput
        value={Array.isArray(value) ? value.map(textOf).join(', ') : textOf(value) || textOf(older)}
        placeholder={placeholder}
        list={list}
        onChange={save}
      />
    </Field>
  );
}

export function HostField({ pipeline }: { pipeline: Pipeline }) {
  return (
    <Setting pipeline={pipeline} label="Host" name="kfp_host" placeholder="https://example.org/pipeline" />
  );
}

export function ExperimentField(props: Pick<SettingProps, 'pipeline' | 'placeholder' | 'hint' | 'list'>) {
  const { experiment } = props.pipeline.editor.settings;
  return (
    <Setting
      {...props}
      label="Experiment"
      name="experiment_name"
      older={recordOf(experiment).name}
      // Kale keeps an experiment's name in two places, and its id is that of the old name.
      also={name => ({ experiment: experiment && name ? { id: 'new', name } : undefined })}
    />
  );
}

export function Settings({ pipeline }: PageProps) {
  const stored = pipeline.editor.settings;
  const { toUndo, toRedo } = pipeline.editor.edits;
  const field = (label: string, name: string, placeholder: string, more?: Partial<SettingProps>) => (
    <Setting {...{ pipeline, label, name, placeholder }} {...more} />
  );
  const isPrebuilt = stored.install_packages === false;
  return (
    <>
      <Section title="Pipeline">
        <div className="kale-Form">
          {field('Name', 'pipeline_name', PathExt.basename(pipeline.panel.context.localPath, '.ipynb'))}
          {field('Description', 'pipeline_description', 'none')}
        </div>
      </Section>
      <Section title="Server">
        <div className="kale-Form">
          <HostField pipeline={pipeline} />
          <ExperimentField pipeline={pipeline} placeholder="Default" />
          {field('Pipeline root', 'pipeline_root', "the server's own store")}
        </div>
      </Section>
      <Section title="Pods">
        <div className="kale-Form">
          {field('Image', 'base_image', 'a plain Python image', {
            older: stored.docker_image,
            also: () => ({ docker_image: undefined }),
          })}
          <Check
            label="Prebuilt: install no packages"
            checked={isPrebuilt}
            onChange={checked =>
              void pipeline.editor.configure('Set whether pods install packages', {
                install_packages: checked ? false : undefined,
              })
            }
          />
          {!isPrebuilt &&
            field('Package indexes', 'pip_index_urls', 'PyPI; or URLs, with commas', { many: true })}
          {field('More files to carry', 'files', 'as in data/*.csv, config.toml', { many: true })}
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
        </p>
      </div>
    </>
  );
}
