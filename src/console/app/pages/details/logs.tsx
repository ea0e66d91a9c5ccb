import { type ReactNode, useEffect, useLayoutEffect, useMemo, useRef, useState } from "react";
import { pathOf } from "../../../../client/client.ts";
import { phaseOf } from "../../../../model/build-configs.ts";
import { backOffMs } from "../../../../model/clock.ts";
import { Pod } from "../../../../model/generated/core-v1.ts";
import { Build } from "../../../../model/generated/openshift-build-v1.ts";
import { messageOf } from "../../../../model/log.ts";
import { readLines } from "../../api/transport.ts";
import { Filter } from "../../parts/form.tsx";
import { Empty } from "../../parts/states.tsx";
import { Status } from "../../parts/status.tsx";
import { useWindow } from "../../parts/window.ts";
import { Switch } from "../../patternfly.ts";
import { pause } from "../../store.ts";
import { useContainer } from "./containers.tsx";

const MOST_LINES = 10_000;
const LONGEST_LINE = 10_000;
const LINE_HEIGHT = 20;
const DRAW_EVERY_MS = 100;
// oxlint-disable-next-line no-control-regex
const TERMINAL_CODES = /\x1b\[[\d;?]*[A-Za-z]|\r$/g;

interface Source {
  readonly path: string;
  readonly container?: string;
  readonly previous?: boolean;
}

interface Log {
  readonly lines: readonly string[];
  readonly hasEnded?: boolean;
  readonly error?: unknown;
}

/** After a break it reads the log's end afresh, so no line is missed or shown twice. */
async function follow({ path, ...chosen }: Source, signal: AbortSignal, show: (log: Log) => void): Promise<void> {
  const query = { ...chosen, follow: true, tailLines: MOST_LINES };
  for (let failures = 1; !signal.aborted; failures++) {
    let lines: string[] = [];
    let drawing: ReturnType<typeof setTimeout> | undefined;
    const draw = (outcome?: Omit<Log, "lines">): void => {
      clearTimeout(drawing);
      drawing = undefined;
      lines = lines.slice(-MOST_LINES);
      if (!signal.aborted) show({ lines: [...lines], ...outcome });
    };
    try {
      for await (const batch of readLines({ method: "GET", path, query, signal })) {
        for (const line of batch) lines.push(line.slice(0, LONGEST_LINE).replaceAll(TERMINAL_CODES, ""));
        drawing ??= setTimeout(draw, DRAW_EVERY_MS);
      }
      return draw({ hasEnded: true });
    } catch (error) {
      draw({ error });
    }
    await pause(backOffMs(failures, 1000, 15_000), signal);
  }
}

export function PodLog({ pod }: { pod: Pod }): ReactNode {
  const { container, status, chooser } = useContainer(pod);
  const [previous, setPrevious] = useState(false);
  const hasPrevious = Boolean(status?.lastState?.terminated);
  const source = { path: pathOf(Pod, pod.metadata, "log"), container, previous: previous && hasPrevious };
  return (
    <LogView source={source} run={status?.containerID}>
      {chooser}
      {hasPrevious && <Switch label="The run before" isChecked={previous} onChange={(_event, on) => setPrevious(on)} />}
    </LogView>
  );
}

export function BuildLog({ build }: { build: Build }): ReactNode {
  const hasBegun = !["New", "Pending"].includes(phaseOf(build));
  return (
    <LogView source={{ path: pathOf(Build, build.metadata, "log") }} run={hasBegun ? build.metadata.uid : undefined} />
  );
}

/** `run` names the run whose log it is, and is absent before the first. */
function LogView({ source, run, children }: { source: Source; run?: string; children?: ReactNode }): ReactNode {
  const key = run && JSON.stringify({ source, run });
  const [state, setState] = useState<{ key: string; log: Log }>();
  const [filter, setFilter] = useState("");
  useEffect(() => {
    if (!key) return undefined;
    const stopped = new AbortController();
    void follow((JSON.parse(key) as { source: Source }).source, stopped.signal, (log) => setState({ key, log }));
    return () => stopped.abort();
  }, [key]);
  const log = state?.key === key ? state?.log : undefined;
  const lines = useMemo(
    () => (log?.lines ?? []).filter((line) => line.toLowerCase().includes(filter.toLowerCase())),
    [log, filter],
  );
  const word = log?.error ? messageOf(log.error) : log?.hasEnded ? "The log has ended" : "Following";
  return (
    <>
      <div className="row">
        {children}
        <Filter value={filter} onChange={setFilter} />
        <span className="spacer" />
        {run && <Status word={word} tone={log?.error ? "warn" : log?.hasEnded ? "quiet" : "good"} />}
      </div>
      {run ? <Lines lines={lines} /> : <Empty title="It has not started">Its log will appear here when it does.</Empty>}
    </>
  );
}

/** It keeps to the end, unless the user has scrolled away from there. */
function Lines({ lines }: { lines: readonly string[] }): ReactNode {
  const scroller = useRef<HTMLDivElement>(null);
  const isAtEnd = useRef(true);
  const { first, end } = useWindow(scroller, LINE_HEIGHT);
  useLayoutEffect(() => {
    if (isAtEnd.current) scroller.current?.scrollTo({ top: lines.length * LINE_HEIGHT });
  }, [lines]);
  return (
    <div
      ref={scroller}
      className="screen log grow"
      role="log"
      aria-live="off"
      aria-label="Log"
      tabIndex={0}
      onScroll={({ currentTarget: it }) =>
        (isAtEnd.current = it.scrollHeight - it.scrollTop - it.clientHeight < 2 * LINE_HEIGHT)
      }
    >
      <div style={{ height: lines.length * LINE_HEIGHT, paddingTop: Math.min(first, lines.length) * LINE_HEIGHT }}>
        {lines.slice(first, end).map((line, index) => (
          <div key={first + index}>{line}</div>
        ))}
      </div>
    </div>
  );
}
