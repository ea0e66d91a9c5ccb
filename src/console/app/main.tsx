import { createRoot } from "react-dom/client";
import { messageOf } from "../../model/log.ts";
import { loadKinds } from "./api/kinds.ts";
import { beginLogin, resumeLogin } from "./api/session.ts";
import { connection } from "./api/transport.ts";
import { loadViewer } from "./api/viewer.ts";
import { Empty } from "./parts/states.tsx";
import { Button } from "./patternfly.ts";
import { App } from "./shell/app.tsx";
import { navigate } from "./shell/place.ts";
import { applyTheme } from "./shell/theme.ts";

const root = createRoot(document.querySelector("#root") ?? document.body);

async function start(): Promise<void> {
  const path = await resumeLogin();
  if (!path) return beginLogin();
  navigate(path, { replace: true });
  const [viewer] = await Promise.all([loadViewer(), loadKinds()]);
  root.render(<App viewer={viewer} />);
}

applyTheme();
start().catch((error: unknown) => {
  if (connection.value === "expired") return beginLogin();
  const again = <Button onClick={() => location.assign("/console/")}>Try again</Button>;
  root.render(
    <Empty title="The console could not start" actions={again}>
      {messageOf(error)}
    </Empty>,
  );
  return undefined;
});
