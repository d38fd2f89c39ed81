/**
 * The Settings tab: the pipeline's settings, which are kept in the notebook's metadata under Kale's names.
 */

import { PathExt } from '@jupyterlab/coreutils';
import React, { type PropsWithChildren, useState } from 'react';

import { asRecord, asText, type Metadata } from '../../notebook/metadata';
import type { Pipeline } from '../../state/pipeline';
import { Banner, CommandButton, Section } from '../../ui/components';
import { Checkbox, CommitInput, Field, SavedWith } from '../../ui/fields';
import type { PageProps } from '../page-props';
import { SettingProblems, useProblemOf, useSettingsCheck } from './problems';
import { Volumes } from './volumes';

interface SettingProps {
  pipeline: Pipeline;
  label: string;
  name: string;
  placeholder: string;
  hint?: string;
  /** The id of a datalist. */
  list?: string;
  /** Whether the value is stored as a list, which is typed with commas. */
  isList?: boolean;
  /** The value under the setting's older name, which is shown if the new name has none. */
  legacyValue?: unknown;
  /** The other settings that change with this one. */
  otherChanges?: (text: string) => Metadata;
}

/** A user before an `@`, or a password that is still being typed: what follows the colon is no port. */
const WITH_PASSWORD = /(^|\/\/)[^/\s]*@|\/\/[^/\s:[]*:\d*[^\d/]/;
const REFUSAL = {
  message: 'That address holds a user or password, so it was not saved in the notebook.',
  severity: 'error',
} as const;
/** The settings that have no field here. Their problems are shown above the form. */
const WITHOUT_FIELD = /^security_context$|\.(type|annotations)$/;
const ADDRESSES = ['kfp_host', 'pip_index_urls', 'pipeline_root'];

/** A text field for one setting. */
function Setting({
  pipeline,
  label,
  name,
  placeholder,
  hint,
  list,
  isList,
  legacyValue,
  otherChanges,
}: SettingProps) {
  const value = pipeline.editor.settings[name];
  const [isRefused, setRefused] = useState(false);
  const problem = useProblemOf()(name);
  const save = (text: string) => {
    const items = (isList ? text.split(',') : [text]).map(item => item.trim()).filter(Boolean);
    const hasPassword = ADDRESSES.includes(name) && items.some(item => WITH_PASSWORD.test(item));
    setRefused(hasPassword);
    if (hasPassword) {
      return;
    }
    void pipeline.editor.configure(`Set the ${label.toLowerCase()}`, {
      [name]: isList && items.length ? items : items[0],
      ...otherChanges?.(text.trim()),
    });
  };
  return (
    <Field label={label} hint={hint} problem={isRefused ? REFUSAL : problem}>
      <CommitInput
        value={Array.isArray(value) ? value.map(asText).join(', ') : asText(value) || asText(legacyValue)}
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
      legacyValue={asRecord(experiment).name}
      // Kale keeps an experiment's name in two places, and its id is that of the old name.
      otherChanges={name => ({ experiment: experiment && name ? { id: 'new', name } : undefined })}
    />
  );
}

/** What the fields of settings need around them: their notebook, and the server's check. */
export function SettingsForm({ pipeline, children }: PropsWithChildren<{ pipeline: Pipeline }>) {
  const { value, failure } = useSettingsCheck(pipeline);
  const problems = failure ? [] : (value ?? []);
  return (
    <SavedWith.Provider value={pipeline.panel}>
      {problems
        .filter(({ setting }) => WITHOUT_FIELD.test(setting))
        .map(({ setting, message }) => (
          <Banner key={setting} tone="error">
            {message}
          </Banner>
        ))}
      <SettingProblems.Provider value={problems}>{children}</SettingProblems.Provider>
      {failure && <p className="kale-Hint">The settings could not be checked. {failure}</p>}
    </SavedWith.Provider>
  );
}

export function SettingsTab({ pipeline }: PageProps) {
  const settings = pipeline.editor.settings;
  const { undoTitle, redoTitle } = pipeline.editor.undoHistory;
  const field = (label: string, name: string, placeholder: string, more?: Partial<SettingProps>) => (
    <Setting {...{ pipeline, label, name, placeholder }} {...more} />
  );
  const isPrebuilt = settings.install_packages === false;
  return (
    <SettingsForm pipeline={pipeline}>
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
            legacyValue: settings.docker_image,
            otherChanges: () => ({ docker_image: undefined }),
          })}
          <Checkbox
            label="Prebuilt: install no packages"
            checked={isPrebuilt}
            onChange={checked =>
              void pipeline.editor.configure('Set whether pods install packages', {
                install_packages: checked ? false : undefined,
              })
            }
          />
          {!isPrebuilt &&
            field('Package indexes', 'pip_index_urls', 'PyPI; or URLs, with commas', { isList: true })}
          {field('More files to carry', 'files', 'as in data/*.csv, config.toml', { isList: true })}
        </div>
      </Section>
      <Volumes pipeline={pipeline} />
      <div className="kale-Form">
        <div className="kale-Row">
          <CommandButton command="undo" repeatable title={undoTitle ?? undefined}>
            Undo
          </CommandButton>
          <CommandButton command="redo" repeatable title={redoTitle ?? undefined}>
            Redo
          </CommandButton>
        </div>
        <p className="kale-mod-quiet">
          These are saved with the notebook. They matter only on Kubeflow; running here needs none of them.
        </p>
      </div>
    </SettingsForm>
  );
}
