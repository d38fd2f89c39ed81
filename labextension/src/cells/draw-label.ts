/**
 * Draws one cell's label and problems. They are updated in place: a mouse press selects the cell, and a new
 * button would miss the release.
 */

import { h, VirtualDOM } from '@lumino/virtualdom';

import type { CellSummary, Diagnostic, Failure, Fix } from '../protocol';
import type { CellState } from '../state/run-freshness';
import { formatDuration } from '../ui/format';
import { statusIconElement, statusWord } from '../ui/status';

/** What a label shows. */
export interface LabelContent {
  text: string;
  /**
   * Whether the cell starts a step or role, continues one, or would start one if a suggestion were applied.
   */
  mode: 'starts' | 'continues' | 'proposed';
  notes: string[];
  /** The path of the notebook that the cell includes, or ''. */
  path: string;
  colour: string | null;
  selected: boolean;
  state: CellState | null;
  /** How long the cell's code took in the run. */
  seconds: number;
  problems: Diagnostic[];
  failure: Failure | null;
}

/** What the label's buttons do. */
interface Actions {
  edit: () => void;
  goTo: (cell: string | null, line: number) => void;
  /** The location of a cell of an included notebook, for the user. Null for any other cell. */
  describe: (cell: string | null, line: number | null) => string | null;
  open: (path: string) => void;
  fix: (fix: Fix) => void;
}

const ROLES: Record<CellSummary['role'], string> = {
  step: 'step',
  imports: 'imports',
  functions: 'functions',
  parameters: 'parameters',
  metrics: 'metrics',
  preamble: 'untagged',
  skip: 'skipped',
  notebook: 'notebook',
};
const STATE_HINTS: Record<CellState['status'], string> = {
  waiting: 'The run has not reached this cell yet.',
  running: 'The run is in this cell.',
  succeeded: 'This cell ran, and no edit since affects its result.',
  cached: 'The result came from the cache, and no edit since affects it.',
  failed: 'The run failed in this cell.',
  skipped: 'The run did not reach this cell.',
  cancelled: 'The run was stopped before this cell ended.',
  stale: '',
};
const MAX_PROBLEMS = 3;
/** A cell that took less shows no time. */
const MIN_SECONDS = 0.1;

/** The part of a label's content that comes from the cell's tags. */
export function describeCell({ role, step, tagged, proposed, prev, options, path }: CellSummary) {
  const notes = [
    proposed && 'suggested',
    prev.length > 0 && `after ${prev.join(', ')}`,
    ...Object.entries(options?.limits ?? {}).map(([name, amount]) => `${name} ${amount}`),
    options?.group && `group ${options.group}`,
    options?.cache === false && 'not cached',
    options?.cache_age && `cached for ${options.cache_age}`,
    !!options?.retries && `retry ${options.retries}`,
  ];
  const name = role === 'step' && step ? step : ROLES[role];
  const appliedMode = tagged ? 'starts' : 'continues';
  return {
    text: role === 'notebook' ? `notebook ${step}` : name,
    path: role === 'notebook' ? path : '',
    mode: proposed ? 'proposed' : appliedMode,
    notes: (role === 'skip' ? [] : notes).filter(note => typeof note === 'string'),
  } as const;
}

/**
 * Draw the label in `node`, and the problems in `below`. They go below the editor so that the line being
 * typed does not move as they come and go.
 */
export function drawLabel(
  node: HTMLElement,
  below: HTMLElement,
  content: LabelContent,
  actions: Actions,
): void {
  const hasFocus = () => node.contains(document.activeElement) || below.contains(document.activeElement);
  const hadFocus = hasFocus();
  node.classList.add('kale-CellLabel');
  // The colour is set on the cell, because the edge of its editor takes it too.
  node.parentElement?.style.setProperty('--kale-step', content.colour ?? 'var(--jp-border-color0)');
  node.dataset.mode = content.mode;
  node.dataset.selected = String(content.selected);
  const name = h.button(
    {
      className: 'kale-CellLabel-name',
      title: `${content.text}: click to edit this cell's tags`,
      'aria-label': `${content.text}${content.mode === 'continues' ? ', continued' : ''}: edit tags`,
      onclick: actions.edit,
    },
    content.text,
  );
  const isTimed = content.state?.status === 'succeeded' && content.seconds >= MIN_SECONDS;
  const time = isTimed ? [formatDuration(content.seconds)] : [];
  const head = h.div(
    { className: 'kale-CellLabel-head' },
    name,
    content.state && renderState(content.state),
    content.path ? link(content.path, () => actions.open(content.path)) : null,
    h.span({ className: 'kale-mod-quiet' }, [...time, ...content.notes].join(' · ')),
  );
  const more = content.problems.length - MAX_PROBLEMS;
  const marks = [
    ...content.problems
      .slice(0, MAX_PROBLEMS)
      .map(problem => renderMark(problem.severity, problem.severity, problem, actions)),
    ...(more > 0 ? [h.div({ className: 'kale-mod-quiet' }, `${more} more in the sidebar`)] : []),
    ...(content.failure ? [renderMark('error', 'run failed', content.failure, actions)] : []),
  ];
  VirtualDOM.render(head, node);
  below.classList.add('kale-CellMarks');
  VirtualDOM.render(marks, below);
  if (hadFocus && !hasFocus()) {
    // Not to another button, which the next space or Enter would press.
    node.parentElement?.focus({ preventScroll: true });
  }
}

function renderState({ status, staleReason }: CellState) {
  const word = statusWord(status);
  const title = staleReason
    ? `${status === 'stale' ? 'Stale' : 'Will be stale'}: ${staleReason}.`
    : STATE_HINTS[status];
  const icon = { render: (host: HTMLElement) => host.replaceChildren(statusIconElement(status)) };
  return h.span(
    {
      className: 'kale-CellLabel-state',
      dataset: { status },
      title,
      role: 'img',
      'aria-label': status === 'stale' ? `${word}: ${staleReason}` : word,
    },
    h.span(icon),
    word,
  );
}

function renderMark(tone: string, word: string, problem: Diagnostic | Failure, actions: Actions) {
  const { message, cell, line } = problem;
  const fix = 'fix' in problem ? problem.fix : null;
  const where = actions.describe(cell, line) ?? (line ? `line ${line}` : null);
  return h.div(
    { className: 'kale-Mark', dataset: { tone } },
    h.button(
      { className: 'kale-Mark-place', onclick: () => actions.goTo(cell, line ?? 1) },
      where ? `${word}, ${where}` : word,
    ),
    h.span({ className: 'kale-Mark-text', title: message }, message),
    fix && link(fix.title, () => actions.fix(fix)),
  );
}

function link(text: string, onclick: () => void) {
  return h.button({ className: 'kale-Link', onclick }, text);
}
