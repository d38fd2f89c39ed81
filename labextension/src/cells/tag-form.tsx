/** The form for one cell's tags, which opens in the cell. The server turns it into tags. */

import { ReactWidget } from '@jupyterlab/ui-components';
import React, { useEffect, useRef, useState } from 'react';

import type { CellView } from '../protocol';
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
const CACHE = { default: 'Automatic', enabled: 'Enabled', disabled: 'Disabled' };
const RESOURCES = ['cpu', 'memory', 'nvidia.com/gpu', 'disk', 'runtime'];

const isNamed = (kind: string) => kind === 'step' || kind === 'notebook';

export class TagEditor extends ReactWidget {
  constructor(
    private readonly pipeline: Pipeline,
    private readonly view: CellView,
    private readonly onClosed: () => void,
  ) {
    super();
    this.addClass('kale-TagEditor');
    this.node.addEventListener('keydown', event => event.key === 'Escape' && this.leave());
  }

  private readonly leave = (): void => {
    this.onClosed();
    this.dispose();
  };

  protected render(): React.JSX.Element {
    return <TagForm pipeline={this.pipeline} view={this.view} onDone={this.leave} />;
  }
}

function TagForm({ pipeline, view, onDone }: { pipeline: Pipeline; view: CellView; onDone: () => void }) {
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
  const stated = options?.cache ?? null;
  const [cache, setCache] = useState<keyof typeof CACHE>(
    stated === null ? 'default' : stated ? 'enabled' : 'disabled',
  );
  const [refusal, setRefusal] = useState('');
  const tagsNow = () =>
    JSON.stringify(
      Array.from(pipeline.panel.context.model.cells)
        .find(({ id }) => id === view.id)
        ?.getMetadata('tags'),
    );
  const [tagsAtFirst] = useState(tagsNow);

  const form = useRef<HTMLFormElement>(null);
  useEffect(() => {
    const first = form.current?.querySelector('input') ?? form.current?.querySelector('select');
    first?.focus({ preventScroll: true });
    form.current?.scrollIntoView({ block: 'nearest' });
  }, []);
  // A button that removes its row takes the focus with it.
  useEffect(() => {
    if (document.activeElement === document.body) {
      form.current?.focus({ preventScroll: true });
    }
  }, [limits, secrets]);

  const cells = pipeline.analysis?.cells ?? [];
  const above = cells
    .slice(
      0,
      cells.findIndex(cell => cell.id === view.id),
    )
    .flatMap(cell => (isNamed(cell.role) && cell.step) || []);
  const offered = [...new Set([...view.prev, ...above.reverse()])].filter(step => step !== name);
  const filled = (rows: string[][]) => rows.filter(row => row.some(text => text.trim()));
  const save = (tags: Omit<CellTags, 'cell'>) =>
    tagsNow() !== tagsAtFirst
      ? setRefusal("The cell's tags have changed since this form was opened. Open it again.")
      : void pipeline.editor
          .tag({ cell: view.id, ...tags })
          .then(onDone, (error: unknown) => setRefusal(messageOf(error)));
  const submit = (event: React.FormEvent) => {
    event.preventDefault();
    const settings = { image, group, cache: cache === 'default' ? null : cache === 'enabled' };
    const lists = { prev, limits: filled(limits), secrets: filled(secrets) };
    save({
      kind,
      name,
      notebook_path: path,
      ...settings,
      ...lists,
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
          </>
        )}
      </div>
      {isNamed(kind) && (
        <>
          <fieldset className="kale-Rows">
            <legend>Runs after (data flow is found without this)</legend>
            <div className="kale-Row kale-Scrolling">
              {offered.map(step => (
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
              {!offered.length && <span className="kale-mod-quiet">No step is above this one.</span>}
            </div>
          </fieldset>
          <Rows
            what="limit"
            columns={['Resource', 'Amount']}
            hints={['memory', '4Gi']}
            offers={RESOURCES}
            rows={limits}
            onChange={setLimits}
          />
          <Rows
            what="secret"
            columns={['Secret', 'Key', 'Variable']}
            hints={['secret', 'key', 'ENV_NAME']}
            rows={secrets}
            onChange={setSecrets}
          />
        </>
      )}
      {refusal && (
        <p className="kale-Failure" role="alert">
          {refusal}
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
