/** The result of compiling or submitting a pipeline. */

import React from 'react';

import type { Package, Submission } from '../../protocol';
import type { Pipeline } from '../../state/pipeline';
import { CellLink, ExternalLink } from '../../ui/components';

/** A package's diagnostics, and the files that it carries. */
export function PackageContents({ result, pipeline }: { result: Package | Submission; pipeline: Pipeline }) {
  const { diagnostics, files } = result;
  return (
    <>
      {diagnostics.map((diagnostic, index) => (
        <p key={index} className="kale-Lack">
          <strong className="kale-mod-capital">{diagnostic.severity}:</strong> {diagnostic.message}{' '}
          <span className="kale-mod-quiet">{diagnostic.remedy}</span>{' '}
          <CellLink panel={pipeline.panel} cell={diagnostic.cell} line={diagnostic.line} />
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
      Uploaded <ExternalLink href={upload.link}>{upload.name}</ExternalLink>
      {run && (
        <>
          {' '}
          and started <ExternalLink href={run.link}>a run</ExternalLink>
        </>
      )}
      {schedule && (
        <>
          {' '}
          and created <ExternalLink href={schedule.link}>a schedule</ExternalLink>
        </>
      )}
      .
      <PackageContents result={result} pipeline={pipeline} />
    </>
  );
}
