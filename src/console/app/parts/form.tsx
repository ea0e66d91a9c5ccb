import { type ReactNode, type SyntheticEvent, useEffect, useId, useRef, useState } from "react";
import {
  FormGroup,
  FormHelperText,
  HelperText,
  HelperTextItem,
  TextInput,
  type TextInputProps,
} from "../patternfly.ts";

interface FieldProps extends Pick<TextInputProps, "isRequired" | "type" | "placeholder" | "min" | "max"> {
  readonly label: string;
  readonly help?: string;
  readonly value: string;
  onChange(value: string): void;
}

export function Field({ label, help, onChange, ...input }: FieldProps): ReactNode {
  const id = useId();
  return (
    <FormGroup label={label} fieldId={id} isRequired={input.isRequired}>
      <TextInput id={id} autoComplete="off" {...input} onChange={(_event, value) => onChange(value)} />
      {help && (
        <FormHelperText>
          <HelperText>
            <HelperTextItem>{help}</HelperTextItem>
          </HelperText>
        </FormHelperText>
      )}
    </FormGroup>
  );
}

/** The key `/` leads to it. */
export function Filter({ value, onChange }: Pick<FieldProps, "value" | "onChange">): ReactNode {
  return (
    <TextInput
      type="search"
      className="filter"
      aria-label="Filter"
      placeholder="Filter ( / )"
      value={value}
      onChange={(_event, text) => onChange(text)}
    />
  );
}

export interface Submission {
  readonly isBusy: boolean;
  readonly error: unknown;
  submit(event?: SyntheticEvent): void;
}

/** Does a form's work, once at a time. The signal aborts when the form goes. */
export function useSubmission(work: (signal: AbortSignal) => Promise<unknown>): Submission {
  const [state, setState] = useState<{ isBusy?: boolean; error?: unknown }>({});
  const running = useRef<AbortController>(undefined);
  useEffect(() => () => running.current?.abort(), []);
  return {
    isBusy: state.isBusy ?? false,
    error: state.error,
    submit(event) {
      event?.preventDefault();
      if (state.isBusy) return;
      running.current = new AbortController();
      setState({ isBusy: true });
      work(running.current.signal).then(
        () => setState({}),
        (error: unknown) => setState({ error }),
      );
    },
  };
}
