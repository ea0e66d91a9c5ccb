// An object as YAML. It follows the server until it is edited, and never overwrites a change that the user has not seen.
import { type ReactNode, useEffect, useState } from "react";
import type { ServedResource } from "../../../../client/discovery.ts";
import { keyOf, type KubeObject } from "../../../../model/object.ts";
import { applyMergePatch } from "../../../../model/patch/merge.ts";
import { isStatus } from "../../../../model/status.ts";
import { client } from "../../api/transport.ts";
import { Editor } from "../../parts/editor.tsx";
import { useSubmission } from "../../parts/form.tsx";
import { Refusal } from "../../parts/states.tsx";
import { Alert, AlertActionLink, Button } from "../../patternfly.ts";
import { hasUnsavedWork } from "../../shell/place.ts";
import { toast } from "../../shell/toasts.tsx";
import { fieldsIn, fromYaml, patchBetween, toYaml } from "../../yaml.ts";

interface Draft {
  /** What the editing began from. */
  readonly base: KubeObject;
  readonly text: string;
}

function editedIn({ base, text }: Draft): KubeObject {
  const [edited, ...more] = fromYaml(text);
  if (!edited || more.length > 0) throw new Error("The text must hold exactly one object.");
  if (keyOf(edited.metadata) !== keyOf(base.metadata)) throw new Error("Its name and its project cannot change.");
  // Without the version, the write would replace whatever is there.
  return { ...edited, metadata: { ...edited.metadata, resourceVersion: base.metadata.resourceVersion } };
}

export function YamlTab({ kind, object }: { kind: ServedResource; object: KubeObject }): ReactNode {
  const [draft, setDraft] = useState<Draft>();
  const [attempted, setAttempted] = useState<Draft>();
  const [mergeError, setMergeError] = useState<unknown>();
  const isDirty = draft !== undefined;
  useEffect(() => {
    hasUnsavedWork.set(isDirty);
    return () => hasUnsavedWork.set(false);
  }, [isDirty]);

  const { isBusy, error, submit } = useSubmission(async () => {
    if (!draft) return;
    setAttempted(draft);
    setMergeError(undefined);
    await client.update(kind, editedIn(draft), { fieldValidation: "Strict" });
    // What was typed meanwhile stays.
    setDraft((latest) => (latest === draft ? undefined : latest));
    toast("success", `Saved ${object.kind} ${object.metadata.name}`);
  });
  const merge = ({ base, text }: Draft): void => {
    try {
      const mine = patchBetween(base, editedIn({ base, text }));
      setDraft({ base: object, text: toYaml(applyMergePatch(object, mine) as KubeObject) });
    } catch (thrown) {
      setMergeError(thrown);
    }
  };
  const refusal = draft && draft.base === attempted?.base ? error : undefined;
  const isEditable = kind.verbs.includes("update");
  return (
    <>
      <Editor
        label="YAML"
        value={draft?.text ?? toYaml(object)}
        onChange={isEditable ? (text) => setDraft({ base: draft?.base ?? object, text }) : undefined}
        onSave={submit}
      />
      {draft && isStatus(refusal, "Conflict") ? (
        <Conflict base={draft.base} latest={object} merge={() => merge(draft)} discard={() => setDraft(undefined)} />
      ) : (
        <Refusal title="It was not saved" error={refusal} />
      )}
      {draft && <Refusal title="Your changes could not be read" error={refusal && mergeError} />}
      {isEditable && (
        <div className="row">
          <Button isDisabled={!draft} isLoading={isBusy || undefined} onClick={submit}>
            Save
          </Button>
          <Button variant="secondary" isDisabled={!draft} onClick={() => setDraft(undefined)}>
            Discard changes
          </Button>
        </div>
      )}
    </>
  );
}

function Conflict(props: { base: KubeObject; latest: KubeObject; merge(): void; discard(): void }): ReactNode {
  const theirs = fieldsIn(patchBetween(props.base, props.latest)).filter(
    (field) => field !== "metadata.resourceVersion",
  );
  const choices = (
    <>
      <AlertActionLink onClick={props.merge}>Put my changes on the latest version</AlertActionLink>
      <AlertActionLink onClick={props.discard}>Take the latest version</AlertActionLink>
    </>
  );
  return (
    <Alert
      isInline
      role="alert"
      variant="warning"
      title="It was not saved: it has changed since you began"
      actionLinks={choices}
    >
      Changed meanwhile: <code>{theirs.join(", ")}</code>. Where you changed the same field or list, yours would replace
      it.
    </Alert>
  );
}
