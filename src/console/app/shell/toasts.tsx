import type { ReactNode } from "react";
import { Alert, AlertActionCloseButton, AlertGroup } from "../patternfly.ts";
import { Store, useStore } from "../store.ts";

interface Toast {
  readonly id: number;
  readonly variant: "success" | "warning" | "danger";
  readonly text: string;
}

const MOST_SHOWN = 4;
/** A failure stays until it is closed. */
const SHOWN_MS = { success: 5000, warning: 15_000, danger: false } as const;
const toasts = new Store<readonly Toast[]>([]);
let lastId = 0;

export function toast(variant: Toast["variant"], text: string): void {
  const others = toasts.value.filter((other) => other.text !== text);
  toasts.set([...others, { id: ++lastId, variant, text }].slice(-MOST_SHOWN));
}

export function Toasts(): ReactNode {
  const close = (id: number): void => toasts.set(toasts.value.filter((other) => other.id !== id));
  return (
    <AlertGroup isToast isLiveRegion className="toasts">
      {useStore(toasts).map(({ id, variant, text }) => (
        <Alert
          key={id}
          variant={variant}
          title={text}
          timeout={SHOWN_MS[variant]}
          onTimeout={() => close(id)}
          actionClose={<AlertActionCloseButton aria-label="Dismiss" onClose={() => close(id)} />}
        />
      ))}
    </AlertGroup>
  );
}
