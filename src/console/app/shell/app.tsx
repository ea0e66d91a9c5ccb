import { Component, type ReactNode } from "react";
import { beginLogin } from "../api/session.ts";
import { connection } from "../api/transport.ts";
import { type Viewer, ViewerContext } from "../api/viewer.ts";
import { Dialogs } from "../parts/dialog.tsx";
import { Failure } from "../parts/states.tsx";
import { Banner, Button, Page, SkipToContent } from "../patternfly.ts";
import { useStore } from "../store.ts";
import { TopBar } from "./masthead.tsx";
import { PageAt } from "./pages.tsx";
import { pathTo, place } from "./place.ts";
import { ProjectsContext, useProjectsAt } from "./projects.ts";
import { Sidebar } from "./sidebar.tsx";
import { Toasts } from "./toasts.tsx";

const MAIN = "main";

export function App({ viewer }: { viewer: Viewer }): ReactNode {
  const here = useStore(place);
  const projects = useProjectsAt(here, viewer);
  return (
    <ViewerContext value={viewer}>
      <ProjectsContext value={projects}>
        <Page
          isManagedSidebar
          isContentFilled
          masthead={<TopBar />}
          sidebar={<Sidebar />}
          mainContainerId={MAIN}
          skipToContent={<SkipToContent href={`#${MAIN}`}>Skip to content</SkipToContent>}
        >
          <ConnectionBanner />
          <Boundary key={pathTo({ ...here, tab: undefined })}>
            <PageAt {...here} />
          </Boundary>
        </Page>
        <Dialogs />
        <Toasts />
      </ProjectsContext>
    </ViewerContext>
  );
}

function ConnectionBanner(): ReactNode {
  const state = useStore(connection);
  return (
    <div role="status" className="connection">
      {state === "offline" && (
        <Banner status="warning">The server does not answer. Reconnecting; what you see may be out of date.</Banner>
      )}
      {state === "expired" && (
        <Banner status="danger">
          Your login has ended.{" "}
          <Button variant="link" isInline onClick={() => beginLogin()}>
            Log in again
          </Button>
        </Banner>
      )}
    </div>
  );
}

/** An object of a shape that a page did not expect costs that page, and not the console. */
class Boundary extends Component<{ children: ReactNode }, { error?: unknown }> {
  override state: { error?: unknown } = {};

  static getDerivedStateFromError(error: unknown): { error: unknown } {
    return { error };
  }

  override render(): ReactNode {
    // After an upgrade, the files that this page would load on first use are gone.
    const reload = <Button onClick={() => location.reload()}>Reload</Button>;
    return this.state.error ? <Failure error={this.state.error} actions={reload} /> : this.props.children;
  }
}
