/** Form controls. */

import { closeIcon, HTMLSelect } from '@jupyterlab/ui-components';
import React, { type InputHTMLAttributes, type PropsWithChildren, useEffect, useId, useState } from 'react';

import { asText } from '../notebook/metadata';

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

/**
 * A text input that calls `onChange` only on Enter or blur, so that a typed word is one change and not ten.
 */
export function CommitInput({ value, onChange, ...rest }: InputProps) {
  const [text, setText] = useState(value);
  useEffect(() => setText(value), [value]);
  const commit = () => {
    if (text !== value) {
      onChange(text);
    }
  };
  return (
    <TextInput
      {...rest}
      value={text}
      onChange={setText}
      onBlur={commit}
      onKeyDown={event => {
        if (event.key === 'Enter') {
          commit();
        }
      }}
    />
  );
}

export function Checkbox(props: { label: string; checked: boolean; onChange: (checked: boolean) => void }) {
  // The box has its own state: the sidebar redraws a frame late, and until then the box would jump back.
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
  /** What one row is called, such as "limit". */
  noun: string;
  columns: string[];
  placeholders: string[];
  /** Completions for the first column. */
  suggestions?: string[];
  rows: string[][];
  onChange: (rows: string[][]) => void;
}

/** An editable table of texts, with buttons that add and remove rows. */
export function Rows({ noun, columns, placeholders, suggestions, rows, onChange }: RowsProps) {
  const list = useId();
  const set = (rowIndex: number, column: number, text: string) => {
    const changed = (row: string[]) => row.map((old, index) => (index === column ? text : old));
    onChange(rows.map((row, index) => (index === rowIndex ? changed(row) : row)));
  };
  return (
    <fieldset className="kale-Rows">
      <legend className="kale-mod-capital">{noun}s</legend>
      {rows.map((row, index) => (
        <div key={index} className="kale-Row">
          {columns.map((title, column) => (
            <TextInput
              key={title}
              aria-label={`${title} ${index + 1}`}
              placeholder={placeholders[column]}
              list={column === 0 ? list : undefined}
              value={row[column] ?? ''}
              onChange={text => set(index, column, text)}
            />
          ))}
          <RemoveButton
            label={`Remove ${noun} ${index + 1}`}
            onClick={() => onChange(rows.filter(other => other !== row))}
          />
        </div>
      ))}
      <datalist id={list}>
        {suggestions?.map(suggestion => (
          <option key={suggestion} value={suggestion} />
        ))}
      </datalist>
      <button type="button" className="kale-Link" onClick={() => onChange([...rows, columns.map(() => '')])}>
        Add a {noun}
      </button>
    </fieldset>
  );
}

/** A field for a number in the settings. Other text is passed on too, for the server to say what is wrong. */
export function NumberField(props: {
  label: string;
  value: unknown;
  placeholder: string;
  onChange: (value: unknown) => void;
}) {
  const parse = (text: string) => {
    if (!text) {
      return undefined;
    }
    return Number.isFinite(Number(text)) ? Number(text) : text;
  };
  return (
    <Field label={props.label}>
      <CommitInput
        inputMode="decimal"
        value={asText(props.value)}
        placeholder={props.placeholder}
        onChange={text => props.onChange(parse(text.trim()))}
      />
    </Field>
  );
}

/** The choices for a `Select`, with the current value added if it is none of them, so that it shows. */
export function withCurrentChoice(value: string, choices: [string, string][]): [string, string][] {
  return choices.some(([key]) => key === value) ? choices : [[value, value], ...choices];
}
