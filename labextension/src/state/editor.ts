/** The edits of a notebook that a user can ask for. The server computes all but those of settings. */

import { requestUnlessEdited, SETTINGS_KEY } from '../notebook/content';
import type { Metadata } from '../notebook/metadata';
import { focusEditor } from '../notebook/navigation';
import type { Edit, Fix, Methods, SweepRecord, Trial } from '../protocol';
import type { AnalysisClient } from './analysis-client';
import type { RunInputs } from './run-inputs';
import type { Services } from './services';
import { UndoHistory } from './undo-history';

/** What the tag form says about one cell. */
export type CellTags = Omit<Methods['tag_cell']['params'], 'path' | 'notebook'>;

export class Editor {
  readonly undoHistory: UndoHistory;
  /** The edit that the banner offers to undo. */
  private announcedEdit: object | null = null;

  constructor(
    private readonly services: Services,
    private readonly analysisClient: AnalysisClient,
    private readonly inputs: RunInputs,
  ) {
    this.undoHistory = new UndoHistory(services.panel, () => this.dropOutdatedBanner());
  }

  /** Set a cell's tags. Rejects with the reason if they cannot be used, for the form to show. */
  async tag(tags: CellTags): Promise<void> {
    const { panel, rpc } = this.services;
    const suggest = this.analysisClient.suggesting;
    const edit = await requestUnlessEdited(panel, params =>
      rpc.call('tag_cell', { ...params, ...tags, suggest }),
    );
    this.apply(edit);
  }

  /** Apply a diagnostic's quick fix. Its button will go, so the focus moves to the editor of `cell`. */
  fix(fix: Fix, cell = fix.cell): Promise<void> {
    const { panel, rpc, feedback } = this.services;
    focusEditor(panel, cell);
    return feedback.attempt(null, async () => {
      const edit = await requestUnlessEdited(panel, params => rpc.call('fix_problem', { ...params, ...fix }));
      this.apply(edit);
    });
  }

  /** Write a trial's parameters into the notebook, with its sweep's fixed ones, so that a run repeats the trial. */
  applyTrialParameters(sweep: SweepRecord, trial: Trial): Promise<void> {
    const { panel, rpc, feedback } = this.services;
    const parameters = { ...sweep.fixed, ...trial.parameters };
    return feedback.attempt(null, async () => {
      const edit = await requestUnlessEdited(panel, params =>
        rpc.call('set_parameters', { ...params, parameters }),
      );
      if (Object.keys(edit.sources).length) {
        this.apply({ ...edit, title: `${edit.title} as in ${trial.name}` });
      } else {
        feedback.show({ kind: 'note', text: `The notebook has the values of ${trial.name} already.` });
      }
      Object.keys(parameters).forEach(name => this.inputs.typed.set(name, null));
    });
  }

  /** Turn the suggested steps into tags. */
  applyProposal(): Promise<void> {
    const { panel, rpc, feedback } = this.services;
    return feedback.attempt(null, async () => {
      // The proposal is requested again, because the one that is shown may be an edit behind.
      const { proposal } = await requestUnlessEdited(panel, params =>
        rpc.call('inspect_notebook', { ...params, suggest: true }),
      );
      this.analysisClient.suggest(false);
      if (proposal) {
        this.apply(proposal);
        panel.content.activeCell?.node.focus({ preventScroll: true });
      }
    });
  }

  /** A copy of the pipeline's settings in the notebook's metadata, saved or not. */
  get settings(): Metadata {
    const value: unknown = this.services.panel.context.model.getMetadata(SETTINGS_KEY);
    return value && typeof value === 'object' && !Array.isArray(value) ? { ...value } : {};
  }

  /** Change some settings as one edit, which undo calls `title`. A value of undefined removes its key. */
  configure(title: string, values: Metadata): Promise<void> {
    const entries = Object.entries({ ...this.settings, ...values });
    const settings = Object.fromEntries(entries.filter(([, value]) => value !== undefined));
    return this.services.feedback.attempt(null, () =>
      this.undoHistory.apply({ title, tags: {}, sources: {}, paths: {}, settings }),
    );
  }

  undo(): Promise<void> {
    return this.services.feedback.attempt(null, () => this.undoHistory.undo());
  }

  redo(): Promise<void> {
    return this.services.feedback.attempt(null, () => this.undoHistory.redo());
  }

  private apply(edit: Edit): void {
    const earlier = this.undoHistory.lastEdit;
    this.undoHistory.apply(edit, true);
    this.announcedEdit = this.undoHistory.lastEdit;
    this.analysisClient.schedule(0);
    if (this.announcedEdit && this.announcedEdit !== earlier) {
      this.services.feedback.show({ kind: 'edited', text: edit.title });
    }
  }

  private dropOutdatedBanner(): void {
    const { feedback } = this.services;
    if (feedback.message?.kind === 'edited' && this.undoHistory.lastEdit !== this.announcedEdit) {
      feedback.show(null);
    }
  }
}
