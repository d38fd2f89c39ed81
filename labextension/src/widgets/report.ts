/** A run's HTML report in a sandboxed frame, for the main area. */

import { MainAreaWidget } from '@jupyterlab/apputils';
import { PathExt } from '@jupyterlab/coreutils';
import { downloadIcon, ToolbarButton } from '@jupyterlab/ui-components';
import { Widget } from '@lumino/widgets';

import type { RunRecord } from '../protocol';
import { download } from '../ui/download';
import { kaleIcon } from '../ui/icons';

export function createReportWidget(run: RunRecord, page: string): MainAreaWidget {
  const stem = PathExt.basename(run.notebook, '.ipynb');
  const frame = document.createElement('iframe');
  frame.setAttribute('sandbox', '');
  frame.title = `Report of run ${run.id}`;
  // In such a frame a bare "#name" would lead to JupyterLab's own address. Quotes in text are escaped.
  frame.srcdoc = page.replace(/ href="#/g, ' href="about:srcdoc#');

  const content = new Widget();
  content.node.append(frame);
  content.addClass('kale-Report');
  content.title.label = `Report: ${stem}`;
  content.title.caption = frame.title;
  content.title.icon = kaleIcon;
  const view = new MainAreaWidget({ content });
  const onClick = () => download(`${stem}-${run.id}.html`, page, 'text/html');
  view.toolbar.addItem('download', new ToolbarButton({ icon: downloadIcon, label: 'Download', onClick }));
  return view;
}
