/** Objects and the tables' arrays never change, so a result holds for as long as its argument lives. */
export function memoized<From extends object, To>(compute: (from: From) => To): (from: From) => To {
  const results = new WeakMap<From, To>();
  return (from) => {
    let result = results.get(from);
    if (result === undefined) results.set(from, (result = compute(from)));
    return result;
  };
}
