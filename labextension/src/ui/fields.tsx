/** Form controls. */

import type { NotebookPanel } from '@jupyterlab/notebook';
import { closeIcon, HTMLSelect } from '@jupyterlab/ui-components';
import React, {
  createContext,
  type InputHTMLAttributes,
  type PropsWithChildren,
  useCallback,
  useContext,
  useEffect,
  useId,
  useRef,
  useState,
} from 'react';

import { asText } from '../notebook/metadata';
import type { SettingProblem } from '../protocol';

/** The attributes that tie an input to the message of its `Field`. */
const MessageAttributes = createContext<InputHTMLAttributes<HTMLInputElement>>({});

export interface FieldProps {
  label: string;
  hint?: string;
  /** What is wrong with the value. It is shown below the field. */
  problem?: Pick<SettingProblem, 'message' | 'severity'> | null;
}

export function Field({ label, hint, problem, children }: PropsWithChildren<FieldProps>) {
  const id = useId();
  const isError = problem?.severity === 'error';
  return (
    <>
      <label className="kale-Field">
        <span className="kale-Field-label">
          {label} {hint && <span className="kale-mod-quiet">{hint}</span>}
        </span>
        <MessageAttributes.Provider
          value={problem ? { 'aria-describedby': id, 'aria-invalid': isError } : {}}
        >
          {children}
        </MessageAttributes.Provider>
      </label>
      {problem && (
        <p id={id} className="kale-Field-message" data-tone={problem.severity} aria-live="polite">
          {problem.message}
        </p>
      )}
    </>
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
      {...useContext(MessageAttributes)}
      {...rest}
    />
  );
}

/** The notebook in which the inputs below keep their values, if they do. */
export const SavedWith = createContext<NotebookPanel | null>(null);

let finishLastInput: (() => void) | null = null;

/** Commit what is being typed. For a shortcut or a toolbar button, which leave the focus in the input. */
export function commitTyping(): void {
  finishLastInput?.();
}

/**
 * A text input that calls `onChange` when the text is needed, and not for each key: on Enter or blur, when
 * the input goes away, before one of our commands, and before its notebook is saved.
 */
export function CommitInput({ value, onChange, ...rest }: InputProps) {
  const panel = useContext(SavedWith);
  const [text, setText] = useState(value);
  /** Hands on the text that has not been committed yet. */
  const pending = useRef<(() => void) | null>(null);
  /** It stays true through an autosave, which must not rewrite the text under the caret. */
  const isTyping = useRef(false);
  const commit = useCallback(() => {
    const handOn = pending.current;
    pending.current = null;
    if (!panel?.isDisposed) {
      handOn?.();
    }
  }, [panel]);
  const finish = useCallback(() => {
    isTyping.current = false;
    commit();
  }, [commit]);
  // After each redraw, as the value may be what it was before: refused, or undone at once.
  // eslint-disable-next-line react-hooks/exhaustive-deps
  useEffect(() => {
    if (!isTyping.current) {
      setText(value);
    }
  });
  useEffect(() => {
    const onSaveState = (_: unknown, state: string) => state === 'started' && commit();
    const saveState = panel?.context.saveState;
    saveState?.connect(onSaveState);
    return () => {
      saveState?.disconnect(onSaveState);
      commit();
    };
  }, [panel, commit]);
  const type = (typed: string) => {
    setText(typed);
    isTyping.current = true;
    pending.current = () => onChange(typed);
    finishLastInput = finish;
    // Then autosave runs, and closing the notebook or the page asks first.
    if (panel && panel.context.contentsModel?.writable !== false) {
      panel.context.model.dirty = true;
    }
  };
  return (
    <TextInput
      {...rest}
      value={text}
      onChange={type}
      onBlur={finish}
      onKeyDown={event => {
        if (event.key === 'Enter' && !event.nativeEvent.isComposing) {
          finish();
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
export function NumberField(
  props: FieldProps & {
    value: unknown;
    placeholder: string;
    onChange: (value: unknown) => void;
  },
) {
  const parse = (text: string) => {
    if (!text) {
      return undefined;
    }
    return Number.isFinite(Number(text)) ? Number(text) : text;
  };
  return (
    <Field label={props.label} hint={props.hint} problem={props.problem}>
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
