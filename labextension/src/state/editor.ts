/** The changes that a user can ask for. The server works out all but those of settings. */

import { SETTINGS_KEY, unedited } from '../notebook/content';
import type { Edit, Fix, Methods, SweepRecord, Trial } from '../protocol';
import { Edits } from './undo-history';
import type { Pipeline } from './pipeline';

export type CellTags = Omit<Methods['tag_cell']['params'], 'path' | 'notebook'>;

export class Editor {
  readonly edits: Edits;

  constructor(private readonly pipeline: Pipeline) {
    this.edits = new Edits(pipeline.panel);
  }

  /** Rejects with the reason if the tags cannot be used, for the form to show. */
  async tag(tags: CellTags): Promise<void> {
    const { suggesting: suggest } = this.pipeline.analyser;
    this.edit(
      await unedited(this.pipeline.panel, params =>
        this.pipeline.rpc.call('tag_cell', { ...params, ...tags, suggest }),
      ),
    );
  }

  fix(fix: Fix): Promise<void> {
    return this.pipeline.attempt(null, async () =>
      this.edit(
        await unedited(this.pipeline.panel, params =>
          this.pipeline.rpc.call('fix_problem', { ...params, ...fix }),
        ),
      ),
    );
  }

  /** With the values that all its sweep's trials had, so that a run then gives what the trial gave. */
  adopt(sweep: SweepRecord, trial: Trial): Promise<void> {
    const { pipeline } = this;
    const parameters = { ...sweep.fixed, ...trial.parameters };
    return pipeline.attempt(null, async () => {
      const edit = await unedited(pipeline.panel, params =>
        pipeline.rpc.call('set_parameters', { ...params, parameters }),
      );
      if (Object.keys(edit.sources).length) {
        this.edit({ ...edit, title: `${edit.title} as in ${trial.name}` });
      } else {
        pipeline.tell({ kind: 'note', text: `The notebook has the values of ${trial.name} already.` });
      }
      Object.keys(parameters).forEach(name => pipeline.override(name, null));
    });
  }

  applyProposal(): Promise<void> {
    return this.pipeline.attempt(null, async () => {
      // Asked for again, as the one on show may be an edit behind.
      const fresh = await unedited(this.pipeline.panel, params =>
        this.pipeline.rpc.call('inspect_notebook', { ...params, suggest: true }),
      );
      this.pipeline.analyser.suggest(false);
      if (fresh.proposal) {
        this.edit(fresh.proposal);
      }
    });
  }

  get settings(): Record<string, unknown> {
    const stored: unknown = this.pipeline.panel.context.model.getMetadata(SETTINGS_KEY);
    return stored && typeof stored === 'object' && !Array.isArray(stored) ? { ...stored } : {};
  }

  /** A value of undefined removes its key. */
  configure(title: string, values: Record<string, unknown>): Promise<void> {
    const entries = Object.entries({ ...this.settings, ...values }).filter(
      ([, value]) => value !== undefined,
    );
    return this.pipeline.attempt(null, () =>
      this.edits.apply({ title, tags: {}, sources: {}, paths: {}, settings: Object.fromEntries(entries) }),
    );
  }

  undo(): Promise<void> {
    return this.pipeline.attempt(null, () => this.edits.undo());
  }

  redo(): Promise<void> {
    return this.pipeline.attempt(null, () => this.edits.redo());
  }

  private edit(edit: Edit): void {
    this.edits.apply(edit);
    this.pipeline.analyser.schedule(0);
    this.pipeline.tell({ kind: 'edited', text: edit.title });
  }
}
