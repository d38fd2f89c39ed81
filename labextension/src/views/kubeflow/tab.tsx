/** The Kubeflow tab: which server, and the form that submits to it. */

import React, { useId, useState } from 'react';

import type { ServerState } from '../../protocol';
import type { When } from '../../state/kubeflow';
import type { Pipeline } from '../../state/pipeline';
import { Banner, CommandButton, LoadFailure, Placeholder, Section } from '../../ui/components';
import { Field, Select, TextInput } from '../../ui/fields';
import { POLL_MS, useLoaded, useRemote } from '../../ui/polling';
import type { PageProps } from '../page-props';
import { Parameters } from '../runs/parameters';
import { ExperimentField, HostField, SettingsForm } from '../settings/tab';
import { PackageOptions } from './package-options';
import { KubeflowRuns, Schedules } from './runs-and-schedules';

const WHEN: Record<When, string> = { now: 'Once, now', every: 'At an interval', cron: 'By cron expression' };
const HINTS = { every: 'as in 30m, 6h or 1d', cron: "in the server's time zone" };

export function KubeflowTab(props: PageProps) {
  const { pipeline } = props;
  const { kubeflow, isWatched } = pipeline;
  const { value: server, failure } = kubeflow.server;
  const isUsable = !!server?.host && !server.problem;
  const isActive = kubeflow.lists.value?.runs.some(run => !run.finished);
  // A server that cannot be used is asked again. While it can, the lists show whether it still answers.
  useLoaded(
    isWatched ? kubeflow.server.load : null,
    server?.problem ? POLL_MS.down : null,
    `${kubeflow.lists.key()} ${!failure}`,
  );
  useRemote(isWatched && isUsable ? kubeflow.lists : null, isActive ? POLL_MS.active : POLL_MS.idle);
  useRemote(isWatched && isUsable ? kubeflow.experiments : null);
  if (!server) {
    return failure ? (
      <LoadFailure failure={failure} isShown={false} />
    ) : (
      <p className="kale-Hint kale-mod-first">Looking for a Kubeflow server…</p>
    );
  }
  return (
    <SettingsForm pipeline={pipeline}>
      {server.host || server.problem ? (
        <Server pipeline={pipeline} server={server} />
      ) : (
        <NoServer pipeline={pipeline} />
      )}
      {isUsable && (
        <>
          <SubmitForm pipeline={pipeline} server={server} />
          <Parameters {...props} />
          <KubeflowRuns pipeline={pipeline} experiment={server.experiment} />
          <Schedules pipeline={pipeline} />
        </>
      )}
    </SettingsForm>
  );
}

function NoServer({ pipeline }: { pipeline: Pipeline }) {
  return (
    <>
      <Placeholder title="No Kubeflow server">
        Enter its address, or start JupyterLab with <code>KF_PIPELINES_ENDPOINT</code> set. Compile writes the
        package without one.
      </Placeholder>
      <div className="kale-Form">
        <HostField pipeline={pipeline} />
      </div>
    </>
  );
}

function Server({ pipeline, server }: { pipeline: Pipeline; server: ServerState }) {
  const { lists } = pipeline.kubeflow;
  const problem = server.problem ?? lists.failure ?? pipeline.kubeflow.server.failure;
  return (
    <div className="kale-Server">
      <div className="kale-Form">
        <div className="kale-Row">
          <strong title={`Named by ${server.source}`}>{server.host}</strong>
          <button className="kale-Link kale-mod-end" onClick={() => void pipeline.kubeflow.refresh()}>
            Refresh
          </button>
        </div>
        {server.namespace && <p className="kale-mod-quiet">Namespace {server.namespace}</p>}
        {server.problem && <HostField pipeline={pipeline} />}
      </div>
      {problem ? (
        <LoadFailure failure={problem} isShown={!server.problem && !!lists.value} />
      ) : (
        server.notices.map(notice => (
          <Banner key={notice} tone="warning">
            {notice}
          </Banner>
        ))
      )}
    </div>
  );
}

function SubmitForm({ pipeline, server }: { pipeline: Pipeline; server: ServerState }) {
  const { kubeflow } = pipeline;
  // The form has its own state: the sidebar redraws a frame late, which would move the caret.
  const [form, setForm] = useState({ ...kubeflow.form });
  const set = (values: Partial<typeof form>) => {
    Object.assign(kubeflow.form, values);
    setForm({ ...kubeflow.form });
  };
  const list = useId();
  const { when } = form;
  const experiments = kubeflow.experiments.value;
  const isNew = experiments?.every(({ name }) => name !== server.experiment);
  return (
    <Section title="Submit">
      <div className="kale-Form">
        <ExperimentField
          pipeline={pipeline}
          placeholder={server.experiment}
          hint={isNew ? 'will be created' : undefined}
          list={list}
        />
        <datalist id={list}>
          {experiments?.map(({ id, name }) => (
            <option key={id} value={name} />
          ))}
        </datalist>
        <Select aria-label="When" choices={WHEN} value={when} onChange={chosen => set({ when: chosen })} />
        {when !== 'now' && (
          <Field label={when === 'cron' ? 'Cron' : 'Every'} hint={HINTS[when]}>
            <TextInput value={form[when]} onChange={text => set({ [when]: text })} />
          </Field>
        )}
        <PackageOptions inputs={pipeline.inputs} />
        <div className="kale-Actions">
          <CommandButton
            command="submit"
            args={when === 'now' ? {} : { [when]: form[when] }}
            look="primary"
            title="Compile, upload, and run with the parameters below"
          >
            {when === 'now' ? 'Upload and run' : 'Schedule'}
          </CommandButton>
          <CommandButton command="upload" title="Compile and upload a new version, and run nothing">
            Upload
          </CommandButton>
        </div>
      </div>
    </Section>
  );
}
