/** The samples in a scrape, as `{name, labels, value}`. `series` is the name with its labels, as they were written. */
export function samplesIn(text: string) {
  return Array.from(
    text.matchAll(/^((\w+)(?:\{(.*)\})?) (\S+)(?: \d+)?$/gm),
    ([, series, name, labels = "", value]) => ({
      series,
      name,
      labels: Object.fromEntries(Array.from(labels.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g), (pair) => pair.slice(1))),
      value: Number(value),
    }),
  );
}

/** The sum of the samples that have this name and these labels, or undefined if there is none. */
export function sumIn(text: string, name: string, labels = {}): number | undefined {
  const matching = samplesIn(text).filter(
    (sample) => sample.name === name && Object.entries(labels).every(([key, value]) => sample.labels[key] === value),
  );
  return matching.length > 0 ? matching.reduce((sum, { value }) => sum + value, 0) : undefined;
}
