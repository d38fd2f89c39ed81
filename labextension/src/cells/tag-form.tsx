/** The form for one cell's tags, which opens in the cell. The server turns it into tags. */

import { ReactWidget } from '@jupyterlab/ui-components';
import React, { useEffect, useRef, useState } from 'react';

import type { CellSummary } from '../protocol';
import { messageOf } from '../rpc';
import type { CellTags } from '../state/editor';
import type { Pipeline } from '../state/pipeline';
import { Field, Rows, Select, TextInput } from '../ui/fields';

type Kind = CellTags['kind'];

const KINDS: Record<Kind, string> = {
  step: 'Step',
  none: 'No tag: joins the cell above',
  imports: 'Imports',
  functions: 'Functions',
  parameters: 'Parameters',
  metrics: 'Metrics',
  notebook: 'Another notebook',
  skip: 'Skipped',
};
const CACHE = { default: 'Automatic', enabled: 'Enabled', aged: 'Up to an age', disabled: 'Disabled' };
const EFFECTS = { default: 'Default', ordered: 'In notebook order', independent: 'Independent' };
const RESOURCES = ['cpu', 'memory', 'nvidia.com/gpu', 'disk', 'runtime'];

function cacheChoice(cache: boolean | null, age: string | null): keyof typeof CACHE {
  if (age) {
    return 'aged';
  }
  if (cache === null) {
    return 'default';
  }
  return cache ? 'enabled' : 'disabled';
}

function effectsChoice(independent: boolean | null): keyof typeof EFFECTS {
  if (independent === null) {
    return 'default';
  }
  return independent ? 'independent' : 'ordered';
}

/** Whether a cell of this kind has a name and a step's options. */
const isNamed = (kind: string) => kind === 'step' || kind === 'notebook';

/** The widget that holds the form in a cell. */
export class TagEditor extends ReactWidget {
  constructor(
    private readonly pipeline: Pipeline,
    private readonly view: CellSummary,
    private readonly onClosed: () => void,
  ) {
    super();
    this.addClass('kale-TagEditor');
    this.node.addEventListener('keydown', event => {
      if (event.key === 'Escape') {
        this.closeForm();
      }
    });
  }

  /** Close the form, and give its cell the focus. */
  readonly closeForm = (): void => {
    this.onClosed();
    this.dispose();
  };

  protected render(): React.JSX.Element {
    return <TagForm pipeline={this.pipeline} view={this.view} onDone={this.closeForm} />;
  }
}

function TagForm({ pipeline, view, onDone }: { pipeline: Pipeline; view: CellSummary; onDone: () => void }) {
  const { options, tagged, role } = view;
  const [kind, setKind] = useState<Kind>(tagged && role !== 'preamble' ? role : 'step');
  const [name, setName] = useState(tagged ? (view.step ?? '') : '');
  const [path, setPath] = useState(view.path);
  const [prev, setPrev] = useState(view.prev);
  const [limits, setLimits] = useState<string[][]>(Object.entries(options?.limits ?? {}));
  const [secrets, setSecrets] = useState(options?.secrets.map(s => [s.name, s.key, s.variable]) ?? []);
  const [image, setImage] = useState(options?.image ?? '');
  const [group, setGroup] = useState(options?.group ?? '');
  const [retries, setRetries] = useState(String(options?.retries ?? ''));
  const [cache, setCache] = useState(cacheChoice(options?.cache ?? null, options?.cache_age ?? null));
  const [cacheAge, setCacheAge] = useState(options?.cache_age ?? '');
  const [effects, setEffects] = useState(effectsChoice(options?.independent_effects ?? null));
  const [saveError, setSaveError] = useState('');
  const currentTags = () =>
    JSON.stringify(
      Array.from(pipeline.panel.context.model.cells)
        .find(({ id }) => id === view.id)
        ?.getMetadata('tags'),
    );
  const [initialTags] = useState(currentTags);

  const form = useRef<HTMLFormElement>(null);
  useEffect(() => {
    const first = form.current?.querySelector('input') ?? form.current?.querySelector('select');
    first?.focus({ preventScroll: true });
    form.current?.scrollIntoView({ block: 'nearest' });
  }, []);
  // A button that removes its row loses the focus, so the form takes it.
  useEffect(() => {
    if (document.activeElement === document.body) {
      form.current?.focus({ preventScroll: true });
    }
  }, [limits, secrets]);

  const cells = pipeline.analysis?.cells ?? [];
  const position = cells.findIndex(cell => cell.id === view.id);
  const above = cells
    .slice(0, position)
    .flatMap(cell => (isNamed(cell.role) && cell.step ? [cell.step] : []));
  const prevChoices = [...new Set([...view.prev, ...above.reverse()])].filter(step => step !== name);
  const nonEmpty = (rows: string[][]) => rows.filter(row => row.some(text => text.trim()));
  const save = (tags: Omit<CellTags, 'cell'>) => {
    if (currentTags() !== initialTags) {
      setSaveError("The cell's tags have changed since this form was opened. Open it again.");
      return;
    }
    pipeline.editor
      .tag({ cell: view.id, ...tags })
      .then(onDone, (error: unknown) => setSaveError(messageOf(error)));
  };
  const submit = (event: React.FormEvent) => {
    event.preventDefault();
    save({
      kind,
      name,
      notebook_path: path,
      image,
      group,
      cache: cache === 'default' ? null : cache !== 'disabled',
      cache_age: cache === 'aged' ? cacheAge : '',
      independent_effects: effects === 'default' ? null : effects === 'independent',
      prev,
      limits: nonEmpty(limits),
      secrets: nonEmpty(secrets),
      retries: retries ? Number(retries) : null,
    });
  };

  return (
    <form ref={form} aria-label="Pipeline tags" tabIndex={-1} onSubmit={submit}>
      <div className="kale-Fields">
        <Field label="Kind">
          <Select choices={KINDS} value={kind} onChange={setKind} />
        </Field>
        {kind === 'notebook' && (
          <Field label="Path">
            <TextInput value={path} onChange={setPath} placeholder="train.ipynb" required />
          </Field>
        )}
        {isNamed(kind) && (
          <>
            <Field label="Name">
              <TextInput value={name} onChange={setName} placeholder="train" required />
            </Field>
            <Field label="Cache">
              <Select choices={CACHE} value={cache} onChange={setCache} />
            </Field>
            {cache === 'aged' && (
              <Field label="Maximum age">
                <TextInput value={cacheAge} onChange={setCacheAge} placeholder="1h" required />
              </Field>
            )}
            <Field label="Retries">
              <TextInput
                type="number"
                min={0}
                max={9999}
                value={retries}
                onChange={setRetries}
                placeholder="0"
              />
            </Field>
            <Field label="Image">
              <TextInput value={image} onChange={setImage} placeholder="the notebook's" />
            </Field>
            <Field label="Group">
              <TextInput value={group} onChange={setGroup} placeholder="none" />
            </Field>
            <Field label="Effects">
              <Select choices={EFFECTS} value={effects} onChange={setEffects} />
            </Field>
          </>
        )}
      </div>
      {isNamed(kind) && (
        <>
          <fieldset className="kale-Rows">
            <legend>Runs after (data flow is found without this)</legend>
            <div className="kale-Row kale-Scrolling">
              {prevChoices.map(step => (
                <label key={step} className="kale-Check">
                  <input
                    type="checkbox"
                    checked={prev.includes(step)}
                    onChange={({ target }) =>
                      setPrev(target.checked ? [...prev, step] : prev.filter(other => other !== step))
                    }
                  />
                  {step}
                </label>
              ))}
              {!prevChoices.length && <span className="kale-mod-quiet">No step is above this one.</span>}
            </div>
          </fieldset>
          <Rows
            noun="limit"
            columns={['Resource', 'Amount']}
            placeholders={['memory', '4Gi']}
            suggestions={RESOURCES}
            rows={limits}
            onChange={setLimits}
          />
          <Rows
            noun="secret"
            columns={['Secret', 'Key', 'Variable']}
            placeholders={['secret', 'key', 'ENV_NAME']}
            rows={secrets}
            onChange={setSecrets}
          />
        </>
      )}
      {saveError && (
        <p className="kale-Failure" role="alert">
          {saveError}
        </p>
      )}
      <div className="kale-Row">
        <button className="kale-Button kale-mod-primary">Apply</button>
        <button type="button" className="kale-Button" onClick={onDone}>
          Cancel
        </button>
        {(tagged || view.prev.length > 0 || options) && (
          <button type="button" className="kale-Link kale-mod-end" onClick={() => save({ kind: 'none' })}>
            Clear tags
          </button>
        )}
      </div>
    </form>
  );
}
