/** Objects and the tables' arrays never change, so a result holds for as long as its argument lives. */
export function memoized<From extends object, To>(compute: (from: From) => To): (from: From) => To {
  const results = new WeakMap<From, To>();
  return (from) => {
    let result = results.get(from);
    if (result === undefined) results.set(from, (result = compute(from)));
    return result;
  };
}

const MOST_TEXTS = 512;
const LONGEST_TEXT = 64;

/** For short texts that come again and again, such as times and quantities. It forgets them all when it is full. */
export function memoizedByText<To>(compute: (text: string) => To): (text: string) => To {
  const results = new Map<string, To>();
  return (text) => {
    if (text.length > LONGEST_TEXT) return compute(text);
    let result = results.get(text);
    if (result !== undefined) return result;
    if (results.size === MOST_TEXTS) results.clear();
    results.set(text, (result = compute(text)));
    return result;
  };
}
