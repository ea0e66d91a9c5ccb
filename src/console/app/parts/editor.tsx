// A text area over a coloured copy of its text. The browser does the editing, so undo, search and screen readers work.
import { type KeyboardEvent, memo, type ReactNode } from "react";

interface EditorProps {
  readonly label: string;
  readonly value: string;
  /** Absent: it cannot be edited. */
  onChange?(value: string): void;
  onSave?(): void;
}

const Line = memo(function Line({ text }: { text: string }): ReactNode {
  const [, lead, key, rest = ""] = /^([ -]*)([\w./"'-]+:(?= |$))?(.*)$/s.exec(text) ?? [];
  return (
    <div>
      {lead}
      <span className="key">{key}</span>
      <span className={rest.trimStart().startsWith("#") ? "subtle" : undefined}>{rest}</span>
    </div>
  );
});

export function Editor({ label, value, onChange, onSave }: EditorProps): ReactNode {
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    onSave?.();
  };
  return (
    <div className="editor grow">
      <div>
        <div aria-hidden className="lines">
          {value.split("\n").map((text, index) => (
            <Line key={index} text={text} />
          ))}
        </div>
        <textarea
          aria-label={label}
          value={value}
          readOnly={!onChange}
          wrap="off"
          spellCheck={false}
          autoCapitalize="none"
          onChange={({ target }) => onChange?.(target.value)}
          onKeyDown={onKeyDown}
        />
      </div>
    </div>
  );
}
