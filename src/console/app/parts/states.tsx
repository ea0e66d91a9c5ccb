// What a page shows in place of its content: while it loads, when there is nothing, and when it cannot be had.
import { CubesIcon } from "@patternfly/react-icons/dist/esm/icons/cubes-icon.js";
import { ExclamationCircleIcon } from "@patternfly/react-icons/dist/esm/icons/exclamation-circle-icon.js";
import { LockIcon } from "@patternfly/react-icons/dist/esm/icons/lock-icon.js";
import type { ReactNode } from "react";
import { messageOf } from "../../../model/log.ts";
import { isStatus } from "../../../model/status.ts";
import {
  Alert,
  EmptyState,
  EmptyStateActions,
  EmptyStateBody,
  EmptyStateFooter,
  type EmptyStateProps,
  Spinner,
} from "../patternfly.ts";

interface EmptyProps extends Pick<EmptyStateProps, "icon" | "children"> {
  readonly title: string;
  readonly actions?: ReactNode;
}

export function Empty({ title, icon = CubesIcon, actions, children }: EmptyProps): ReactNode {
  return (
    <EmptyState titleText={title} icon={icon} headingLevel="h2" className="empty">
      {children && <EmptyStateBody>{children}</EmptyStateBody>}
      {actions && (
        <EmptyStateFooter>
          <EmptyStateActions>{actions}</EmptyStateActions>
        </EmptyStateFooter>
      )}
    </EmptyState>
  );
}

export function Loading(): ReactNode {
  return (
    <div className="loading">
      <Spinner size="lg" aria-label="Loading" />
    </div>
  );
}

export function Failure({ error, actions }: { error: unknown; actions?: ReactNode }): ReactNode {
  const isForbidden = isStatus(error, "Forbidden");
  return (
    <Empty
      title={isForbidden ? "You may not see this" : "This could not be shown"}
      actions={actions}
      icon={isForbidden ? LockIcon : ExclamationCircleIcon}
    >
      {messageOf(error)}
    </Empty>
  );
}

/** Undefined once there is something to show. */
export function standIn({ isLoading, error }: { isLoading?: boolean; error?: unknown }): ReactNode {
  return error ? <Failure error={error} /> : isLoading ? <Loading /> : undefined;
}

/** Why something that the user asked for was not done, with each field that the server faults. */
export function Refusal({ error, title }: { error: unknown; title: string }): ReactNode {
  if (!error) return undefined;
  const causes = (isStatus(error, "Invalid") && error.status.details?.causes) || [];
  return (
    <Alert isInline variant="danger" title={title} role="alert" className="refusal">
      {causes.length === 0 && messageOf(error)}
      {causes.map(({ field, message }, index) => (
        <p key={index}>
          <code>{field}</code> {message}
        </p>
      ))}
    </Alert>
  );
}
