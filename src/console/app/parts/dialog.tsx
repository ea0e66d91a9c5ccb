import type { ReactNode } from "react";
import { Button, Form, Modal, ModalBody, ModalFooter, ModalHeader } from "../patternfly.ts";
import { place } from "../shell/place.ts";
import { Store, useStore } from "../store.ts";
import { useSubmission } from "./form.tsx";
import { Refusal } from "./states.tsx";

/** There is one at a time. */
export const dialog = new Store<ReactNode>(undefined);

export function closeDialog(): void {
  dialog.set(undefined);
}

place.subscribe(closeDialog);

export function Dialogs(): ReactNode {
  return useStore(dialog);
}

interface FormDialogProps {
  readonly title: string;
  readonly verb: string;
  readonly isDanger?: boolean;
  readonly isDisabled?: boolean;
  readonly isWide?: boolean;
  readonly children: ReactNode;
  /** The dialog closes when it succeeds, and shows why if it does not. */
  work(signal: AbortSignal): Promise<unknown>;
}

export function FormDialog({ title, verb, isDanger, isDisabled, isWide, children, work }: FormDialogProps): ReactNode {
  const { isBusy, error, submit } = useSubmission(async (signal) => {
    await work(signal);
    if (!signal.aborted) closeDialog();
  });
  return (
    <Modal
      isOpen
      variant={isWide ? "medium" : "small"}
      aria-label={title}
      onClose={closeDialog}
      elementToFocus="#dialog-form input, #dialog-cancel"
    >
      <ModalHeader title={title} titleIconVariant={isDanger ? "warning" : undefined} />
      <ModalBody>
        <Form id="dialog-form" noValidate={false} onSubmit={submit}>
          {children}
          <Refusal title="That was not done" error={error} />
        </Form>
      </ModalBody>
      <ModalFooter>
        <Button
          type="submit"
          form="dialog-form"
          variant={isDanger ? "danger" : "primary"}
          isLoading={isBusy || undefined}
          isDisabled={isDisabled}
        >
          {verb}
        </Button>
        <Button id="dialog-cancel" variant="link" onClick={closeDialog}>
          Cancel
        </Button>
      </ModalFooter>
    </Modal>
  );
}
