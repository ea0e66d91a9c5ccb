// Asks `why`, and asks again when something changes. One answer takes many reads, each with a line in the audit log,
// so the pace slackens while nothing changes, and while changes make no difference.
import { useEffect, useState } from "react";
import { backOffMs } from "../../../model/clock.ts";
import { CONSOLE_PATH } from "../../../model/console.ts";
import { isStatus } from "../../../model/status.ts";
import type { Question, Report, ReportedFinding } from "../../../why/report.ts";
import { changes, client } from "../api/transport.ts";
import { pause, untilVisible } from "../store.ts";

export interface Answers {
  readonly findings: readonly ReportedFinding[];
  readonly examined: number;
  readonly answeredAt?: string;
  readonly isLoading?: boolean;
  readonly error?: unknown;
}

const NONE: Answers = { findings: [], examined: 0 };
const LOADING: Answers = { ...NONE, isLoading: true };
const AFTER_A_CHANGE_MS = [500, 8000] as const;
/** Time alone turns a wait into a finding. */
const WITHOUT_A_CHANGE_MS = [3000, 120_000] as const;

/** The same for as long as the cause is. */
export function identityOf({ chain }: ReportedFinding): string {
  const { object, reason } = chain.at(-1) ?? {};
  return [reason, object?.kind, object?.namespace, object?.name].join(" ");
}

async function ask(questions: readonly Question[], signal: AbortSignal): Promise<Answers> {
  const reports: Report[] = [];
  for (const { object, namespace } of questions) {
    const query = { namespace, ...object };
    try {
      reports.push(await client.request<Report>({ method: "GET", path: `${CONSOLE_PATH}/why`, query, signal }));
    } catch (error) {
      // One may see a project, and nothing in it.
      if (questions.length === 1 || !isStatus(error, "Forbidden")) throw error;
    }
  }
  return {
    findings: reports.flatMap(({ findings }) => findings),
    examined: reports.reduce((sum, { examined }) => sum + examined, 0),
    answeredAt: reports[0]?.capturedAt,
  };
}

async function keepAsking(questions: Question[], signal: AbortSignal, show: (answers: Answers) => void): Promise<void> {
  let [lastGist, idleChanges, calmRounds] = ["", 0, 0];
  while (!signal.aborted) {
    const [seen, beganAtMs] = [changes.value, performance.now()];
    const answers = await ask(questions, signal).catch((error: unknown): Answers => ({ ...NONE, error }));
    if (signal.aborted) return;
    show(answers);
    const gist = answers.findings.map((finding) => `${finding.verdict} ${identityOf(finding)}`).join();
    idleChanges = gist === lastGist && calmRounds === 0 ? idleChanges + 1 : 0;
    lastGist = gist;
    const tookMs = performance.now() - beganAtMs;
    await pause(Math.max(3 * tookMs, backOffMs(idleChanges + 1, ...AFTER_A_CHANGE_MS)), signal);
    if (changes.value === seen) await pause(backOffMs(calmRounds + 1, ...WITHOUT_A_CHANGE_MS), signal, changes);
    calmRounds = changes.value === seen ? calmRounds + 1 : 0;
    await untilVisible(signal);
  }
}

/** With no questions yet, it is loading. */
export function useWhy(questions: readonly Question[] | undefined): Answers {
  const key = JSON.stringify(questions);
  const [answers, setAnswers] = useState(LOADING);
  useEffect(() => {
    if (!key) return undefined;
    const stopped = new AbortController();
    void keepAsking(JSON.parse(key) as Question[], stopped.signal, setAnswers);
    return () => stopped.abort();
  }, [key]);
  return answers;
}
