import { type RefObject, useLayoutEffect, useState } from "react";
import { flushSync } from "react-dom";

/** Rows beyond each edge, for the browser to show while the next ones are being drawn. */
const SPARE_ROWS = 8;

/** Which of a scrolling element's rows, all of one height, are in view. Only those need to exist. */
export function useWindow(
  scroller: RefObject<HTMLElement | null>,
  rowHeight: number,
): { readonly first: number; readonly end: number } {
  const [first, setFirst] = useState(0);
  const [count, setCount] = useState(0);
  useLayoutEffect(() => {
    const element = scroller.current;
    if (!element) return undefined;
    const measure = (): void => {
      setFirst(Math.max(0, Math.floor(element.scrollTop / rowHeight) - SPARE_ROWS));
      setCount(Math.ceil(element.clientHeight / rowHeight) + 2 * SPARE_ROWS);
    };
    const onScroll = (): void => flushSync(measure);
    const sizes = new ResizeObserver(measure);
    sizes.observe(element);
    element.addEventListener("scroll", onScroll);
    measure();
    return () => {
      sizes.disconnect();
      element.removeEventListener("scroll", onScroll);
    };
  }, [scroller, rowHeight]);
  return { first, end: first + count };
}
