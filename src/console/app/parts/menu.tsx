import { type ReactNode, useState } from "react";
import { messageOf } from "../../../model/log.ts";
import { Dropdown, DropdownItem, DropdownList, MenuToggle, type MenuToggleProps } from "../patternfly.ts";
import { toast } from "../shell/toasts.tsx";

export interface Action {
  readonly label: string;
  readonly isDanger?: boolean;
  run(): unknown;
}

export async function perform({ label, run }: Action): Promise<void> {
  try {
    await run();
  } catch (error) {
    toast("danger", `${label}: ${messageOf(error)}`);
  }
}

interface MenuProps extends Pick<MenuToggleProps, "variant"> {
  readonly label: string;
  readonly actions: readonly Action[];
}

export function ActionMenu({ label, variant, actions }: MenuProps): ReactNode {
  const [isOpen, setOpen] = useState(false);
  if (actions.length === 0) return undefined;
  return (
    <Dropdown
      isOpen={isOpen}
      onOpenChange={setOpen}
      onSelect={() => setOpen(false)}
      shouldFocusToggleOnSelect
      popperProps={{ position: "right" }}
      toggle={(ref) => (
        <MenuToggle ref={ref} variant={variant} isExpanded={isOpen} onClick={() => setOpen(!isOpen)}>
          {label}
        </MenuToggle>
      )}
    >
      <DropdownList>
        {actions.map((action) => (
          <DropdownItem key={action.label} isDanger={action.isDanger} onClick={() => perform(action)}>
            {action.label}
          </DropdownItem>
        ))}
      </DropdownList>
    </Dropdown>
  );
}
