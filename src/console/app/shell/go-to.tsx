// Two pickers that work from the keyboard alone: of any page, kind or project, and of projects.
import { type KeyboardEvent, type ReactNode, useEffect, useState } from "react";
import { qualifiedName } from "../../../model/object.ts";
import { DISPLAY_NAME } from "../../../model/projects.ts";
import { NewProject } from "../actions/new-project.tsx";
import { kinds, pluralTitle, refreshKinds } from "../api/kinds.ts";
import { useViewer } from "../api/viewer.ts";
import { closeDialog, dialog } from "../parts/dialog.tsx";
import { Modal, TextInput } from "../patternfly.ts";
import { useStore } from "../store.ts";
import { navigate, place } from "./place.ts";
import { chooseProject, useProjects } from "./projects.ts";
import { SECTIONS, within } from "./sidebar.tsx";

interface Choice {
  readonly title: string;
  readonly note?: string;
  /** Other words that find it. */
  readonly aliases?: readonly string[];
  run(): void;
}

const MOST_SHOWN = 50;

export function GoTo(): ReactNode {
  const { items, current } = useProjects();
  const served = useStore(kinds).filter(({ verbs }) => verbs.includes("list"));
  useEffect(refreshKinds, []);
  const own = Object.entries({ ...SECTIONS["Home"], ...SECTIONS["Project"] });
  const choices: Choice[] = [
    ...own.map(([page, title]) => ({ title, run: () => navigate(within(current, page)) })),
    ...items.map(({ metadata: { name } }) => ({
      title: name,
      note: "project",
      run: () => navigate({ project: name, page: "topology" }),
    })),
    ...served.map((kind) => ({
      title: pluralTitle(kind),
      note: kind.group || "core",
      aliases: kind.shortNames,
      run: () => navigate(within(current, qualifiedName(kind))),
    })),
  ];
  return <Picker label="Go to a page, a kind or a project" choices={choices} />;
}

export function SwitchProject(): ReactNode {
  const { items } = useProjects();
  const { seesCluster } = useViewer();
  const switchTo = (project: string | undefined): void => {
    const same = within(project, place.value.page);
    chooseProject(project);
    navigate(same.project || !project ? same : { project, page: "topology" });
  };
  const choices: Choice[] = [
    ...(seesCluster ? [{ title: "All projects", run: () => switchTo(undefined) }] : []),
    ...items.map(({ metadata: { name, annotations } }) => ({
      title: name,
      note: annotations?.[DISPLAY_NAME],
      run: () => switchTo(name),
    })),
    { title: "New project…", run: () => dialog.set(<NewProject />) },
  ];
  return <Picker label="Choose a project" choices={choices} />;
}

/** Lower is better, and -1 is no match. */
function rankOf({ title, note = "", aliases = [] }: Choice, typed: string): number {
  const name = title.toLowerCase();
  const ways = [[name, ...aliases].includes(typed), name.startsWith(typed), name.includes(typed), note.includes(typed)];
  return ways.indexOf(true);
}

function Picker({ label, choices }: { label: string; choices: readonly Choice[] }): ReactNode {
  const [typed, setTyped] = useState("");
  const [active, setActive] = useState(0);
  const shown = choices
    .map((choice) => ({ choice, rank: rankOf(choice, typed.trim().toLowerCase()) }))
    .filter(({ rank }) => rank >= 0)
    .toSorted((a, b) => a.rank - b.rank)
    .slice(0, MOST_SHOWN)
    .map(({ choice }) => choice);
  useEffect(() => void document.querySelector(`#choice-${active}`)?.scrollIntoView({ block: "nearest" }), [active]);

  const pick = (choice: Choice | undefined): void => {
    if (!choice) return;
    closeDialog();
    choice.run();
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.key === "Enter") pick(shown[active]);
    else if (event.key === "ArrowDown") setActive(Math.min(active + 1, Math.max(0, shown.length - 1)));
    else if (event.key === "ArrowUp") setActive(Math.max(active - 1, 0));
    else return;
    event.preventDefault();
  };
  return (
    <Modal isOpen variant="small" position="top" positionOffset="12vh" aria-label={label} onEscapePress={closeDialog}>
      <div className="picker" onBlur={({ relatedTarget }) => relatedTarget ?? closeDialog()}>
        <TextInput
          role="combobox"
          aria-expanded
          aria-controls="choices"
          aria-activedescendant={`choice-${active}`}
          aria-label={label}
          placeholder={label}
          value={typed}
          onKeyDown={onKeyDown}
          onChange={(_event, value) => {
            setTyped(value);
            setActive(0);
          }}
        />
        <ul id="choices" role="listbox" aria-label="Matches" onMouseDown={(event) => event.preventDefault()}>
          {shown.map((choice, index) => (
            <li
              key={index}
              id={`choice-${index}`}
              role="option"
              aria-selected={index === active}
              onClick={() => pick(choice)}
            >
              {choice.title} <span className="subtle">{choice.note}</span>
            </li>
          ))}
        </ul>
        {shown.length === 0 && <p className="subtle">Nothing matches.</p>}
      </div>
    </Modal>
  );
}
