// A table of any length, with a filter, sorting and arrow keys.
import { SearchIcon } from "@patternfly/react-icons/dist/esm/icons/search-icon.js";
import { type KeyboardEvent, memo, type ReactNode, useDeferredValue, useMemo, useRef, useState } from "react";
import { Filter } from "./form.tsx";
import { Empty } from "./states.tsx";
import { useWindow } from "./window.ts";

export interface Column<T> {
  readonly title: string;
  /** What the filter searches, and unless the others are given, what is shown and sorted by. */
  text(row: T): string;
  render?(row: T): ReactNode;
  rank?(row: T): number;
  /** A track of a CSS grid. Absent: by the length of its texts. */
  readonly width?: string;
}

interface Order {
  readonly by: string;
  readonly isReversed?: boolean;
}

interface TableProps<T> {
  readonly label: string;
  readonly rows: readonly T[];
  /** They must stay the same from one drawing to the next. */
  readonly columns: readonly Column<T>[];
  readonly order: Order;
  readonly rowHeight?: number;
  readonly tools?: ReactNode;
  keyOf(row: T): string;
}

const SAMPLED_ROWS = 300;
const collator = new Intl.Collator(undefined, { numeric: true });

function sorted<T>(rows: readonly T[], column: Column<T> | undefined, isReversed?: boolean): readonly T[] {
  if (!column) return rows;
  const ordered = rows
    .map((row) => ({ row, rank: column.rank?.(row) ?? 0, text: column.text(row) }))
    .toSorted((a, b) => a.rank - b.rank || collator.compare(a.text, b.text))
    .map(({ row }) => row);
  return isReversed ? ordered.toReversed() : ordered;
}

function matching<T>(rows: readonly T[], columns: readonly Column<T>[], filter: string): readonly T[] {
  const words = filter.toLowerCase().match(/\S+/g);
  if (!words) return rows;
  return rows.filter((row) => {
    const all = columns.map(({ text }) => text(row).toLowerCase()).join(" ");
    return words.every((word) => all.includes(word));
  });
}

function trackOf<T>({ title, text, width }: Column<T>, sample: readonly T[]): string {
  if (width) return width;
  const length = Math.min(60, Math.max(title.length + 2, ...sample.map((row) => text(row).length))) + 5;
  return `minmax(${Math.min(length, 24) / 2}rem, ${length}fr)`;
}

export function DataTable<T>(props: TableProps<T>): ReactNode {
  const { label, rows, columns, tools } = props;
  const [filter, setFilter] = useState("");
  const [order, setOrder] = useState(props.order);
  const applied = useDeferredValue(filter);
  const ordered = useMemo(
    () =>
      sorted(
        rows,
        columns.find(({ title }) => title === order.by),
        order.isReversed,
      ),
    [rows, columns, order],
  );
  const shown = useMemo(() => matching(ordered, columns, applied), [ordered, columns, applied]);
  const tracks = useMemo(() => columns.map((each) => trackOf(each, rows.slice(0, SAMPLED_ROWS))), [rows, columns]);
  const total = rows.length.toLocaleString("en");
  return (
    <>
      <div className="row">
        <Filter value={filter} onChange={setFilter} />
        {tools}
        <span className="spacer" />
        <span className="subtle">
          {applied ? `${shown.length.toLocaleString("en")} of ${total}` : `${total} in all`}
        </span>
      </div>
      {shown.length > 0 ? (
        <Grid {...props} rows={shown} order={order} tracks={tracks.join(" ")} onOrder={setOrder} />
      ) : (
        <Empty title="Nothing matches" icon={SearchIcon}>
          None of the {label} has all of those words.
        </Empty>
      )}
    </>
  );
}

function Grid<T>(props: TableProps<T> & { tracks: string; onOrder(order: Order): void }): ReactNode {
  const { label, rows, columns, order, rowHeight = 40, keyOf, tracks, onOrder } = props;
  const scroller = useRef<HTMLDivElement>(null);
  const { first, end } = useWindow(scroller, rowHeight);

  const onKeyDown = (event: KeyboardEvent): void => {
    const element = scroller.current;
    const at = Number(document.activeElement?.closest("[role=row]")?.ariaRowIndex ?? 1) - 2;
    const page = Math.max(1, Math.floor((element?.clientHeight ?? 0) / rowHeight) - 2);
    const moves = {
      ArrowDown: at + 1,
      ArrowUp: at - 1,
      PageDown: at + page,
      PageUp: at - page,
      Home: 0,
      End: Infinity,
    };
    if (!element || !Object.hasOwn(moves, event.key)) return;
    event.preventDefault();
    const to = Math.max(0, Math.min(rows.length - 1, moves[event.key as keyof typeof moves]));
    element.scrollTop = Math.max((to - page) * rowHeight, Math.min(to * rowHeight, element.scrollTop));
    // The row has to exist before it can have the focus.
    element.dispatchEvent(new Event("scroll"));
    element.querySelector<HTMLElement>(`[aria-rowindex="${to + 2}"] :is(a, button)`)?.focus({ preventScroll: true });
  };
  return (
    <div
      ref={scroller}
      className="data-table grow"
      role="table"
      aria-label={label}
      aria-rowcount={rows.length + 1}
      onKeyDown={onKeyDown}
    >
      <div role="row" aria-rowindex={1} className="head" style={{ gridTemplateColumns: tracks }}>
        {columns.map(({ title }, index) => {
          const direction = order.by === title ? (order.isReversed ? "descending" : "ascending") : undefined;
          return (
            <div key={index} role="columnheader" aria-sort={direction}>
              <button onClick={() => onOrder({ by: title, isReversed: direction === "ascending" })}>{title}</button>
            </div>
          );
        })}
      </div>
      <div
        role="rowgroup"
        style={{ height: rows.length * rowHeight, paddingTop: Math.min(first, rows.length) * rowHeight }}
      >
        {rows.slice(first, end).map((row, index) => (
          <div
            key={keyOf(row)}
            role="row"
            aria-rowindex={first + index + 2}
            style={{ gridTemplateColumns: tracks, height: rowHeight }}
          >
            <Cells row={row} columns={columns} />
          </div>
        ))}
      </div>
    </div>
  );
}

const Cells = memo(function Cells({ row, columns }: { row: unknown; columns: readonly Column<unknown>[] }): ReactNode {
  return columns.map(({ text, render = text }, index) => (
    <div key={index} role="cell" title={text(row)}>
      {render(row)}
    </div>
  ));
});
