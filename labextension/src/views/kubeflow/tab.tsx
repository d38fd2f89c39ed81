/** The Kubeflow tab: which server, and the form that submits to it. */

import React, { useCallback, useEffect, useId, useState } from 'react';

import type { ServerState } from '../../protocol';
import type { When } from '../../state/kubeflow';
import type { Pipeline } from '../../state/pipeline';
import { ClusterRuns, Schedules } from './runs-and-schedules';
import { Field, Select, TextInput } from '../../ui/fields';
import { Banner, CommandButton, type PageProps, Placeholder, Section } from '../../ui/components';
import { Parameters } from '../runs/options';
import { POLL_MS, useRepeated } from '../../ui/polling';
import { ExperimentField, HostField } from '../settings/tab';

const WHEN: Record<When, string> = { now: 'Once, now', every: 'At an interval', cron: 'By cron expression' };
const HINTS = { every: 'as in 30m, 6h or 1d', cron: "in the server's time zone" };

function usePolling(pipeline: Pipeline): void {
  const { cluster, awake } = pipeline;
  const subject = JSON.stringify(cluster.params);
  const isActive = cluster.runs.some(run => !run.finished);
  useEffect(() => void (awake && cluster.refresh()), [cluster, subject, awake]);
  const ask = useCallback(() => cluster.refresh(false), [cluster]);
  useRepeated(ask, !awake ? null : isActive ? POLL_MS.active : POLL_MS.idle);
}

export function ClusterPage(props: PageProps) {
  const { pipeline } = props;
  const { server, failure } = pipeline.cluster;
  usePolling(pipeline);
  if (!server) {
    return <p className="kale-Hint kale-mod-first">{failure ?? 'Looking for a Kubeflow server…'}</p>;
  }
  if (!server.host && !server.problem) {
    return <NoServer pipeline={pipeline} />;
  }
  return (
    <>
      <Server pipeline={pipeline} server={server} />
      {!server.problem && (
        <>
          <SubmitForm pipeline={pipeline} server={server} />
          <Parameters {...props} />
          <ClusterRuns pipeline={pipeline} experiment={server.experiment} />
          <Schedules pipeline={pipeline} />
        </>
      )}
    </>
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
  const problem = server.problem ?? pipeline.cluster.failure;
  return (
    <div className="kale-Server">
      <div className="kale-Form">
        <div className="kale-Row">
          <strong title={`Named by ${server.source}`}>{server.host}</strong>
          <button className="kale-Link kale-mod-end" onClick={() => void pipeline.cluster.refresh()}>
            Refresh
          </button>
        </div>
        {server.namespace && <p className="kale-mod-quiet">Namespace {server.namespace}</p>}
        {server.problem && <HostField pipeline={pipeline} />}
      </div>
      {problem ? (
        <Banner tone="error">{problem}</Banner>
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
  const { cluster } = pipeline;
  // Its own state: the sidebar redraws a frame late, which would move the caret.
  const [form, setForm] = useState({ ...cluster.form });
  const set = (values: Partial<typeof form>) => setForm({ ...Object.assign(cluster.form, values) });
  const list = useId();
  const { when } = form;
  const isNew = !cluster.experiments.some(({ name }) => name === server.experiment);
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
          {cluster.experiments.map(({ id, name }) => (
            <option key={id} value={name} />
          ))}
        </datalist>
        <Select aria-label="When" choices={WHEN} value={when} onChange={chosen => set({ when: chosen })} />
        {when !== 'now' && (
          <Field label={when === 'cron' ? 'Cron' : 'Every'} hint={HINTS[when]}>
            <TextInput value={form[when]} onChange={text => set({ [when]: text })} />
          </Field>
        )}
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
