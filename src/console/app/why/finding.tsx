// One finding: its chain from symptom to cause as a graph, the evidence for the chosen link, and what to do.
import { CopyIcon } from "@patternfly/react-icons/dist/esm/icons/copy-icon.js";
import { Fragment, type ReactNode, useState } from "react";
import { labelOf } from "../../../why/inquiry.ts";
import type { ReportedFinding, ReportedLink } from "../../../why/report.ts";
import { evidenceLines, printable, tally, waitingText } from "../../../why/text.ts";
import type { Fix } from "../../../why/trouble.ts";
import { ObjectLink } from "../parts/link.tsx";
import { perform } from "../parts/menu.tsx";
import { Age, Status, type Tone } from "../parts/status.tsx";
import { Button, Label } from "../patternfly.ts";
import { toast } from "../shell/toasts.tsx";
import { identityOf } from "./answers.ts";

const VERDICTS: Readonly<Record<ReportedFinding["verdict"], { word: string; tone: Tone }>> = {
  stuck: { word: "Stuck", tone: "bad" },
  deleted: { word: "Deleted", tone: "warn" },
  unknown: { word: "Cannot tell", tone: "warn" },
  settling: { word: "On its way", tone: "busy" },
};
const RISK_COLOURS = { none: "green", low: "yellow", high: "red" } as const;
const MOST_FINDINGS = 50;
const MOST_AFFECTED = 12;

/** The first is open, unless it is only on its way or all are to be closed. */
export function Findings(props: { findings: readonly ReportedFinding[]; areClosed?: boolean }): ReactNode {
  const { findings, areClosed } = props;
  const unique = [...new Map(findings.map((finding) => [identityOf(finding), finding]))];
  return (
    <>
      {unique.slice(0, MOST_FINDINGS).map(([identity, finding], index) => (
        <Finding
          key={identity}
          finding={finding}
          isOpen={!areClosed && index === 0 && finding.verdict !== "settling"}
        />
      ))}
      {unique.length > MOST_FINDINGS && <p className="subtle">And {unique.length - MOST_FINDINGS} more causes.</p>}
    </>
  );
}

function Finding({ finding, isOpen }: { finding: ReportedFinding; isOpen: boolean }): ReactNode {
  const { verdict, chain, affected, waiting, fixes, collect } = finding;
  const [chosen, setChosen] = useState<number>();
  const [cause, shown] = [chain.at(-1), chain[chosen ?? -1] ?? chain.at(-1)];
  if (!cause || !shown) return undefined;
  const told = new Set(chain.map(({ object }) => labelOf(object)));
  const others = affected.filter((object) => !told.has(labelOf(object)));
  const evidence = shown.evidence.flatMap((each) => evidenceLines(each, shown.object));
  return (
    <details className={`finding ${VERDICTS[verdict].tone}`} open={isOpen}>
      <summary>
        <Status {...VERDICTS[verdict]} />
        <span className="cause">
          <b>{labelOf(cause.object)}</b> {printable(cause.says)}
        </span>
        {affected.length > 1 && <span className="subtle nowrap">{affected.length} affected</span>}
      </summary>
      <ol className="chain" aria-label="From symptom to cause">
        {chain.map((link, index) => (
          <Fragment key={index}>
            {index > 0 && <li className="because">because</li>}
            <ChainLink link={link} isCause={link === cause} isChosen={link === shown} choose={() => setChosen(index)} />
          </Fragment>
        ))}
      </ol>
      <div className="halves">
        <div>
          <h3>Evidence from {labelOf({ ...shown.object, namespace: undefined })}</h3>
          <pre>{evidence.map(printable).join("\n") || "There is no more than is said above."}</pre>
          {others.length > 0 && (
            <>
              <h3>Also affected{others.length > MOST_AFFECTED && `: ${tally(others)}`}</h3>
              <div className="row">
                {others.slice(0, MOST_AFFECTED).map((object) => (
                  <ObjectLink key={labelOf(object)} to={object} />
                ))}
              </div>
            </>
          )}
        </div>
        <div>
          <h3>What to do</h3>
          <p>{collect.length > 0 ? "To find out, collect:" : waitingText(waiting)}</p>
          {collect.map((command) => (
            <Command key={command} text={command} />
          ))}
          {fixes.map((fix) => (
            <Remedy key={fix.command} {...fix} />
          ))}
        </div>
      </div>
    </details>
  );
}

function ChainLink(props: { link: ReportedLink; isCause: boolean; isChosen: boolean; choose(): void }): ReactNode {
  const { object, says, since } = props.link;
  return (
    <li className={`link${props.isCause ? " root" : ""}`}>
      <ObjectLink to={object} />
      <button aria-pressed={props.isChosen} title="Show its evidence" onClick={props.choose}>
        {printable(says)}
      </button>
      <small className="subtle">
        {object.kind}
        {since && " · "}
        <Age since={since} />
        {props.isCause && <b> · the cause</b>}
      </small>
    </li>
  );
}

function Remedy({ summary, command, risk, caution }: Fix): ReactNode {
  return (
    <div className="remedy">
      <p>
        {summary}{" "}
        <Label isCompact color={RISK_COLOURS[risk]}>
          {risk === "none" ? "no" : risk} risk
        </Label>{" "}
        <span className="subtle">{caution}</span>
      </p>
      <Command text={command} />
    </div>
  );
}

function Command({ text }: { text: string }): ReactNode {
  const shown = printable(text);
  const run = (): Promise<void> => navigator.clipboard.writeText(shown).then(() => toast("success", "Copied"));
  return (
    <div className="command">
      <code>
        {shown.split(/(?<= )/).map((word, index) => (
          <span key={index}>{word}</span>
        ))}
      </code>
      <Button
        variant="plain"
        hasNoPadding
        icon={<CopyIcon />}
        aria-label="Copy"
        onClick={() => perform({ label: "Copy", run })}
      />
    </div>
  );
}
