/** Form controls. */

import { closeIcon, HTMLSelect } from '@jupyterlab/ui-components';
import React, { type InputHTMLAttributes, type PropsWithChildren, useEffect, useId, useState } from 'react';

export function Field({ label, hint, children }: PropsWithChildren<{ label: string; hint?: string }>) {
  return (
    <label className="kale-Field">
      <span className="kale-Field-label">
        {label} {hint && <span className="kale-mod-quiet">{hint}</span>}
      </span>
      {children}
    </label>
  );
}

type InputProps = Omit<InputHTMLAttributes<HTMLInputElement>, 'onChange' | 'value'> & {
  value: string;
  onChange: (text: string) => void;
};

export function TextInput({ onChange, ...rest }: InputProps) {
  return (
    <input
      className="kale-Input"
      spellCheck={false}
      onChange={event => onChange(event.target.value)}
      {...rest}
    />
  );
}

/** Tells of its text when the user is done with it, so that a word typed is one change and not ten. */
export function SettledInput({ value, onChange, ...rest }: InputProps) {
  const [text, setText] = useState(value);
  useEffect(() => setText(value), [value]);
  const settle = () => text !== value && onChange(text);
  return (
    <TextInput
      {...rest}
      value={text}
      onChange={setText}
      onBlur={settle}
      onKeyDown={event => event.key === 'Enter' && settle()}
    />
  );
}

export function Check(props: { label: string; checked: boolean; onChange: (checked: boolean) => void }) {
  // Its own state: the sidebar redraws a frame late, and until then the box would jump back.
  const [checked, setChecked] = useState(props.checked);
  useEffect(() => setChecked(props.checked), [props.checked]);
  const change = (now: boolean) => {
    setChecked(now);
    props.onChange(now);
  };
  return (
    <label className="kale-Check">
      <input type="checkbox" checked={checked} onChange={event => change(event.target.checked)} />
      {props.label}
    </label>
  );
}

interface SelectProps<Key extends string> {
  choices: Record<Key, string> | [Key, string][];
  value: Key;
  onChange: (key: Key) => void;
  'aria-label'?: string;
}

export function Select<Key extends string>({ choices, onChange, ...rest }: SelectProps<Key>) {
  return (
    <HTMLSelect className="kale-Select" onChange={event => onChange(event.target.value as Key)} {...rest}>
      {(Array.isArray(choices) ? choices : Object.entries<string>(choices)).map(([key, label]) => (
        <option key={key} value={key}>
          {label}
        </option>
      ))}
    </HTMLSelect>
  );
}

export function RemoveButton({ label, onClick }: { label: string; onClick: () => void }) {
  return (
    <button type="button" className="kale-IconButton" aria-label={label} title={label} onClick={onClick}>
      <closeIcon.react tag="span" />
    </button>
  );
}

interface RowsProps {
  what: string;
  columns: string[];
  hints: string[];
  /** For the first column. */
  offers?: string[];
  rows: string[][];
  onChange: (rows: string[][]) => void;
}

export function Rows({ what, columns, hints, offers, rows, onChange }: RowsProps) {
  const list = useId();
  const set = (place: number, column: number, text: string) =>
    onChange(
      rows.map((row, index) => (index === place ? row.map((old, at) => (at === column ? text : old)) : row)),
    );
  return (
    <fieldset className="kale-Rows">
      <legend className="kale-mod-capital">{what}s</legend>
      {rows.map((row, place) => (
        <div key={place} className="kale-Row">
          {columns.map((title, column) => (
            <TextInput
              key={title}
              aria-label={`${title} ${place + 1}`}
              placeholder={hints[column]}
              list={column === 0 ? list : undefined}
              value={row[column] ?? ''}
              onChange={text => set(place, column, text)}
            />
          ))}
          <RemoveButton
            label={`Remove ${what} ${place + 1}`}
            onClick={() => onChange(rows.filter(other => other !== row))}
          />
        </div>
      ))}
      <datalist id={list}>
        {offers?.map(offer => (
          <option key={offer} value={offer} />
        ))}
      </datalist>
      <button type="button" className="kale-Link" onClick={() => onChange([...rows, columns.map(() => '')])}>
        Add a {what}
      </button>
    </fieldset>
  );
}
