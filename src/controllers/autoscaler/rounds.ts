// Each autoscaler's present round, and the steps that move it on.
import { pathOf } from "../../client/client.ts";
import type { Clock } from "../../model/clock.ts";
import type { HorizontalPodAutoscaler as Autoscaler } from "../../model/generated/autoscaling-v2.ts";
import type { Pod } from "../../model/generated/core-v1.ts";
import { messageOf } from "../../model/log.ts";
import { keyOf, type Resource } from "../../model/object.ts";
import { matchesRequirement, parseLabelSelector } from "../../model/selectors.ts";
import { isStatus } from "../../model/status.ts";
import { byNamespace, type ReadonlyTable, Table } from "../../model/table.ts";
import type { StepContext } from "../../reconcile/controller.ts";
import type { Wait } from "../../reconcile/wait.ts";
import { type Problem, survey, type Survey } from "./survey.ts";
import type { Round } from "./verdict.ts";

const STEP_TIMEOUT_MS = 10_000;
const MOST_TRIES = 5;

export interface Progress extends Round {
  readonly uid: string;
  /** The target's resource version when the round began. */
  readonly targetVersion?: string;
  readonly earlierWait?: Wait;
  /** Its Events have been recorded. */
  readonly isReported?: boolean;
}

export type Step =
  | ({ readonly type: "survey"; readonly kinds: readonly Resource[] } & Pick<
      Progress,
      "targetVersion" | "history" | "earlierWait"
    >)
  | { readonly type: "rescale"; readonly replicas: number }
  | { readonly type: "reported" };

export class Rounds {
  /** By `keyOf`. */
  readonly table = new Table<Progress>();
  readonly #autoscalers: ReadonlyTable<Autoscaler>;
  readonly #clock: Clock;

  constructor(autoscalers: ReadonlyTable<Autoscaler>, clock: Clock) {
    this.#autoscalers = autoscalers;
    this.#clock = clock;
    autoscalers.subscribe((key, autoscaler) => autoscaler ?? this.table.set(key, undefined));
  }

  async perform(step: Step, context: StepContext<Autoscaler>): Promise<void> {
    const key = keyOf(context.subject.metadata);
    const deadline = new AbortController();
    const cancel = this.#clock.after(STEP_TIMEOUT_MS, () =>
      deadline.abort(new Error(`no answer in ${STEP_TIMEOUT_MS / 1000} s`)),
    );
    const round = await this.#after(step, this.table.get(key), { ...context, signal: deadline.signal }).finally(cancel);
    if (this.#autoscalers.get(key)) this.table.set(key, round);
  }

  async #after(
    step: Step,
    round: Progress | undefined,
    context: StepContext<Autoscaler>,
  ): Promise<Progress | undefined> {
    const { subject, client, signal } = context;
    if (step.type === "survey") {
      const { type: _type, kinds, ...carried } = step;
      const found = await survey(subject, { client, kinds, signal });
      const { uid } = subject.metadata;
      return {
        ...carried,
        uid,
        spec: subject.spec,
        atMs: this.#clock.nowMs(),
        survey: found,
        rivals: this.#rivals(subject, found),
      };
    }
    if (step.type === "reported") return round && { ...round, isReported: true };
    if (!round || "problem" in round.survey) return round;
    return { ...round, rescale: await rescale(round.survey, step.replicas, context) };
  }

  #rivals({ metadata: { namespace = "", uid } }: Autoscaler, own: Survey | Problem): string[] {
    if ("problem" in own) return [];
    const others = this.#autoscalers.lookup(byNamespace, namespace).filter(({ metadata }) => metadata.uid !== uid);
    return others.flatMap(({ metadata }) => {
      const theirs = this.table.get(keyOf(metadata))?.survey;
      return theirs && !("problem" in theirs) && own.pods.some(selects(theirs)) ? [metadata.name] : [];
    });
  }
}

export function selects({ scale, selectorProblem }: Survey): (pod: Pod) => boolean {
  if (selectorProblem) return () => false;
  const requirements = parseLabelSelector(scale.status?.selector ?? "");
  return ({ metadata }) => requirements.every((requirement) => matchesRequirement(requirement, metadata.labels));
}

/** Refused if someone else has resized the target since the survey. A change to its status alone is no conflict. */
async function rescale(
  { resource, scale }: Survey,
  replicas: number,
  { client, signal }: StepContext<Autoscaler>,
): Promise<Progress["rescale"]> {
  const path = pathOf(resource, scale.metadata, "scale");
  for (let tries = 1; ; tries++) {
    try {
      const fresh = await client.request<Survey["scale"]>({ method: "GET", path, signal });
      if (fresh.spec?.replicas !== scale.spec?.replicas)
        return { refusal: "it was resized while it was being measured" };
      await client.request({ method: "PUT", path, body: { ...fresh, spec: { replicas } }, signal });
      return {};
    } catch (error) {
      if (!isStatus(error, "Conflict") || tries === MOST_TRIES)
        return { refusal: messageOf(signal.aborted ? signal.reason : error) };
    }
  }
}
