import type { NotebookPanel } from '@jupyterlab/notebook';

import type { Rpc } from '../rpc';
import type { Feedback } from './feedback';

/** What the classes that hold one notebook's state share. `Pipeline` makes it, and none of them knows `Pipeline`. */
export interface Services {
  readonly panel: NotebookPanel;
  readonly rpc: Rpc;
  readonly feedback: Feedback;
  /** Have the views drawn again, because some state has changed. */
  readonly notifyChanged: () => void;
}
