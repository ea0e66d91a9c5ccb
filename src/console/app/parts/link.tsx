import type { ComponentProps, MouseEvent, ReactNode } from "react";
import type { Route } from "../../../model/generated/openshift-route-v1.ts";
import type { Reference } from "../../../model/object.ts";
import { admittedHost } from "../../../model/routes.ts";
import { Button, type ButtonProps } from "../patternfly.ts";
import { navigate, pathTo, type Place, placeOf } from "../shell/place.ts";

function leadingTo(to: Place): { href: string; onClick(event: MouseEvent): void } {
  return {
    href: pathTo(to),
    onClick(event) {
      if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
      event.preventDefault();
      navigate(to);
    },
  };
}

export function Link({ to, ...props }: { to: Place | undefined } & ComponentProps<"a">): ReactNode {
  return to ? <a {...props} {...leadingTo(to)} /> : <span className={props.className}>{props.children}</span>;
}

export function LinkButton({ to, ...props }: { to: Place } & Pick<ButtonProps, "variant" | "children">): ReactNode {
  return <Button component="a" {...props} {...leadingTo(to)} />;
}

const HUES = 8;

/** A kind's capitals, in a colour that is always the same for it. */
export function KindBadge({ kind }: { kind: string }): ReactNode {
  const hue = [...kind].reduce((sum, letter) => sum + (letter.codePointAt(0) ?? 0), 0) % HUES;
  const initials = kind.replaceAll(/[^A-Z]/g, "").slice(0, 3) || "?";
  return <abbr className={`kind hue-${hue}`} title={kind} data-initials={initials} />;
}

export function ObjectLink({ to, tab }: { to: Reference; tab?: string }): ReactNode {
  return (
    <span className="object-link">
      <KindBadge kind={to.kind} />
      <Link to={placeOf(to, tab)} title={`${to.kind} ${to.name}`}>
        {to.name}
      </Link>
    </span>
  );
}

/** Undefined until a router has admitted it. */
export function urlOf(route: Route): string | undefined {
  const host = admittedHost(route);
  const scheme = route.spec.tls ? "https" : "http";
  const port = document.documentElement.dataset[`${scheme}Port`];
  return host && URL.parse(`${scheme}://${host}:${port}${route.spec.path ?? ""}`)?.href;
}

/** The application gets neither a handle on this window nor its address. */
export function OutsideLink(props: ComponentProps<"a">): ReactNode {
  return <a {...props} target="_blank" rel="noopener noreferrer" />;
}
