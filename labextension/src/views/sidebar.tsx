/** The sidebar's page for one notebook. */

import { PathExt } from '@jupyterlab/coreutils';
import React, { useEffect, useId, useState } from 'react';

import { SweepsTab } from './sweeps/tab';
import { ClusterPage } from './kubeflow/tab';
import { History } from './runs/tab';
import { CommandButton, type PageProps, Placeholder } from '../ui/components';
import { Messages } from './messages';
import { Metrics } from './runs/metrics';
import { RunOptions } from './runs/options';
import { Problems } from './problems';
import { Actions, RunSummary } from './runs/summary';
import { Settings } from './settings/tab';
import { Steps } from './steps/steps';

const TABS = ['Pipeline', 'Runs', 'Sweeps', 'Kubeflow', 'Settings'] as const;

export function SidebarPage(props: PageProps) {
  const { pipeline } = props;
  const [tab, setTab] = useState<(typeof TABS)[number]>('Pipeline');
  const id = useId();
  const { visiting } = pipeline.runner;
  useEffect(() => void (visiting && setTab('Pipeline')), [visiting]);
  // Only that tab says how a run stands, or why it waits.
  const starting = pipeline.pending.has('run');
  useEffect(() => void (starting && setTab('Pipeline')), [starting]);
  const path = pipeline.panel.context.localPath;
  const onKeyDown = (event: React.KeyboardEvent<HTMLDivElement>) => {
    const move = { ArrowRight: 1, ArrowLeft: TABS.length - 1 }[event.key];
    const place = move && (TABS.indexOf(tab) + move) % TABS.length;
    if (place !== undefined) {
      setTab(TABS[place] ?? tab);
      (event.currentTarget.children[place] as HTMLElement).focus();
    }
  };
  return (
    <>
      <header className="kale-Header">
        <h2 title={path}>{PathExt.basename(path)}</h2>
        <Actions pipeline={pipeline} />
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
        {tab === 'Pipeline' && <Overview {...props} />}
        {tab === 'Runs' && <History {...props} onShow={() => setTab('Pipeline')} />}
        {tab === 'Sweeps' && <SweepsTab {...props} />}
        {tab === 'Kubeflow' && <ClusterPage {...props} />}
        {tab === 'Settings' && <Settings {...props} />}
      </div>
    </>
  );
}

function Overview(props: PageProps) {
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

export function NoSteps() {
  return (
    <Placeholder
      title="No steps yet"
      action={<CommandButton command="edit-tags">Tag the active cell</CommandButton>}
    >
      Write some code, and steps are suggested here. Or make a cell a step yourself: the cells below it join
      that step.
    </Placeholder>
  );
}
