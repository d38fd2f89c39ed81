/** What came of compiling or submitting. */

import React, { type PropsWithChildren } from 'react';

import type { Package, Submission } from '../../protocol';
import type { Pipeline } from '../../state/pipeline';
import { PlaceLink } from '../../ui/components';

/** Leads to Kubeflow's dashboard. */
export function OutLink({ href, children }: PropsWithChildren<{ href: string }>) {
  return (
    <a className="kale-Link" href={href} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  );
}

export function PackageContents({ result, pipeline }: { result: Package | Submission; pipeline: Pipeline }) {
  const { diagnostics, files } = result;
  return (
    <>
      {diagnostics.map((found, place) => (
        <p key={place} className="kale-Lack">
          <strong className="kale-mod-capital">{found.severity}:</strong> {found.message}{' '}
          <span className="kale-mod-quiet">{found.remedy}</span>{' '}
          <PlaceLink panel={pipeline.panel} cell={found.cell} line={found.line} />
        </p>
      ))}
      {files.length > 0 && (
        <details className="kale-Disclosure">
          <summary>It carries {files.length === 1 ? '1 file' : `${files.length} files`}</summary>
          <ul className="kale-Scrolling">
            {files.map(file => (
              <li key={file}>{file}</li>
            ))}
          </ul>
        </details>
      )}
    </>
  );
}

export function Submitted({ result, pipeline }: { result: Submission; pipeline: Pipeline }) {
  const { upload, run, schedule } = result;
  return (
    <>
      Uploaded <OutLink href={upload.link}>{upload.name}</OutLink>
      {run && (
        <>
          {' '}
          and started <OutLink href={run.link}>a run</OutLink>
        </>
      )}
      {schedule && (
        <>
          {' '}
          and created <OutLink href={schedule.link}>a schedule</OutLink>
        </>
      )}
      .
      <PackageContents result={result} pipeline={pipeline} />
    </>
  );
}
