import { MoonIcon } from "@patternfly/react-icons/dist/esm/icons/moon-icon.js";
import { SearchIcon } from "@patternfly/react-icons/dist/esm/icons/search-icon.js";
import { SunIcon } from "@patternfly/react-icons/dist/esm/icons/sun-icon.js";
import { type ReactNode, useEffect } from "react";
import { logOut, useViewer } from "../api/viewer.ts";
import { dialog } from "../parts/dialog.tsx";
import { Link } from "../parts/link.tsx";
import { ActionMenu } from "../parts/menu.tsx";
import {
  Button,
  Masthead,
  MastheadBrand,
  MastheadContent,
  MastheadMain,
  MastheadToggle,
  MenuToggle,
  PageToggleButton,
} from "../patternfly.ts";
import { useStore } from "../store.ts";
import { GoTo, SwitchProject } from "./go-to.tsx";
import { OVERVIEW } from "./place.ts";
import { useProjects } from "./projects.ts";
import { isDark, toggleTheme } from "./theme.ts";

function onKey(event: KeyboardEvent): void {
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
  if (dialog.value || event.defaultPrevented) return;
  if (event.key === "k" && (event.ctrlKey || event.metaKey)) dialog.set(<GoTo />);
  else if (event.key === "/" && !isTyping) document.querySelector<HTMLElement>(".filter input")?.focus();
  else return;
  event.preventDefault();
}

export function TopBar(): ReactNode {
  const { name, seesCluster } = useViewer();
  const { current } = useProjects();
  const dark = useStore(isDark);
  useEffect(() => {
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
  const account = [
    { label: "Get a token for oc", run: () => void open("/oauth/token/request", "_blank", "noopener") },
    { label: "Log out", run: logOut },
  ];
  return (
    <Masthead display={{ default: "inline" }}>
      <MastheadMain>
        <MastheadToggle>
          <PageToggleButton isHamburgerButton aria-label="Sidebar" />
        </MastheadToggle>
        <MastheadBrand>
          <Link to={OVERVIEW} className="brand">
            <img src="/console/assets/logo.svg" alt="" />
            <span className="wide-only">Underway</span>
          </Link>
        </MastheadBrand>
      </MastheadMain>
      <MastheadContent className="top-bar">
        <MenuToggle aria-haspopup="listbox" onClick={() => dialog.set(<SwitchProject />)}>
          <span className="subtle wide-only">Project: </span>
          {current ?? (seesCluster ? "All projects" : "None")}
        </MenuToggle>
        <Button
          variant="control"
          className="go-to wide-only"
          icon={<SearchIcon />}
          onClick={() => dialog.set(<GoTo />)}
        >
          Go to… <kbd>Ctrl K</kbd>
        </Button>
        <span className="spacer" />
        <Button
          variant="plain"
          icon={dark ? <SunIcon /> : <MoonIcon />}
          aria-label={dark ? "Light theme" : "Dark theme"}
          onClick={toggleTheme}
        />
        <ActionMenu label={name} variant="plainText" actions={account} />
      </MastheadContent>
    </Masthead>
  );
}
