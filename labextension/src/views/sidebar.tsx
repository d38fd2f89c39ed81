/** The sidebar's page for one notebook: its header, its messages and its tabs. */

import { PathExt } from '@jupyterlab/coreutils';
import React, { useEffect, useId, useState } from 'react';

import { KubeflowTab } from './kubeflow/tab';
import { Messages } from './messages';
import type { PageProps } from './page-props';
import { Problems } from './problems';
import { Metrics } from './runs/metrics';
import { NextRunNote, RunOptions } from './runs/options';
import { RunButtons, RunSummary } from './runs/summary';
import { RunsTab } from './runs/tab';
import { SettingsTab } from './settings/tab';
import { NoSteps, Steps } from './steps/steps';
import { SweepsTab } from './sweeps/tab';

const TABS = ['Pipeline', 'Runs', 'Sweeps', 'Kubeflow', 'Settings'] as const;

export function SidebarPage(props: PageProps) {
  const { pipeline } = props;
  const [tab, setTab] = useState<(typeof TABS)[number]>('Pipeline');
  const id = useId();
  const { trialWatch } = pipeline.runs;
  const starting = pipeline.feedback.pending.has('run');
  // Only the Pipeline tab shows a run's status, so it comes up when a trial's run is opened or a run starts.
  useEffect(() => {
    if (trialWatch) {
      setTab('Pipeline');
    }
  }, [trialWatch]);
  useEffect(() => {
    if (starting) {
      setTab('Pipeline');
    }
  }, [starting]);
  const { wantedTab } = pipeline;
  useEffect(() => {
    if (wantedTab) {
      setTab(wantedTab);
      pipeline.wantedTab = null;
    }
  }, [pipeline, wantedTab]);
  const path = pipeline.panel.context.localPath;
  const onKeyDown = (event: React.KeyboardEvent<HTMLDivElement>) => {
    const move = { ArrowRight: 1, ArrowLeft: TABS.length - 1 }[event.key];
    if (move) {
      const index = (TABS.indexOf(tab) + move) % TABS.length;
      setTab(TABS[index] ?? tab);
      (event.currentTarget.children[index] as HTMLElement).focus();
    }
  };
  return (
    <>
      <header className="kale-Header">
        <h2 title={path}>{PathExt.basename(path)}</h2>
        <RunButtons pipeline={pipeline} />
        <NextRunNote {...props} />
        <div className="kale-Tabs" role="tablist" onKeyDown={onKeyDown}>
          {TABS.map(name => (
            <button
              key={name}
              role="tab"
              aria-selected={name === tab}
              aria-controls={id}
              tabIndex={name === tab ? 0 : -1}
              onClick={() => setTab(name)}
            >
              {name}
            </button>
          ))}
        </div>
      </header>
      <div className="kale-Messages">
        <Messages {...props} />
      </div>
      <div key={tab} className="kale-Body" id={id} role="tabpanel" aria-label={tab}>
        {tab === 'Pipeline' && <PipelineTab {...props} />}
        {tab === 'Runs' && <RunsTab {...props} onShow={() => setTab('Pipeline')} />}
        {tab === 'Sweeps' && <SweepsTab {...props} />}
        {tab === 'Kubeflow' && <KubeflowTab {...props} />}
        {tab === 'Settings' && <SettingsTab {...props} />}
      </div>
    </>
  );
}

function PipelineTab(props: PageProps) {
  return (
    <>
      <Problems {...props} />
      <RunSummary {...props} />
      {props.analysis.steps.length ? (
        <>
          <Metrics {...props} />
          <Steps {...props} />
          <RunOptions {...props} />
        </>
      ) : (
        <NoSteps />
      )}
    </>
  );
}
