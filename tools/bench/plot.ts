// Cost against size, as an SVG. Both axes are logarithmic, so cost in proportion to size is parallel to the dashed line.

export interface Series {
  readonly label: string;
  /** By rising size, and at least two. */
  readonly points: readonly (readonly [size: number, cost: number])[];
}

const PANEL = { width: 340, height: 240, left: 45, right: 295, top: 50, bottom: 185 };

export function plot(sizeLabel: string, panels: readonly Series[]): string {
  const [width, height] = [PANEL.width * panels.length, PANEL.height];
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" font-family="sans-serif" font-size="12" text-anchor="middle">`,
    `<rect width="${width}" height="${height}" fill="white"/>`,
    ...panels.flatMap((each, n) => [
      `<g transform="translate(${n * PANEL.width})">`,
      ...panel(sizeLabel, each),
      "</g>",
    ]),
    "</svg>\n",
  ].join("\n");
}

function panel(sizeLabel: string, { label, points }: Series): string[] {
  const { left, right, top, bottom } = PANEL;
  const [firstSize = 1, firstCost = 1] = points[0] ?? [];
  const proportional = points.map(([size]) => [size, (firstCost * size) / firstSize] as const);
  const x = axis(
    points.map(([size]) => size),
    left,
    right,
  );
  const y = axis(
    [...points, ...proportional].map(([, cost]) => cost),
    bottom,
    top,
  );
  const line = (through: Series["points"], style: string): string =>
    `<polyline points="${through.map(([size, cost]) => `${x(size)},${y(cost)}`).join(" ")}" fill="none" ${style}/>`;
  const text = (atX: number, atY: number, words: string | number): string =>
    `<text x="${atX}" y="${atY}">${typeof words === "number" ? Math.round(words).toLocaleString("en") : words}</text>`;
  return [
    text(PANEL.width / 2, 20, label),
    text(PANEL.width / 2, bottom + 45, sizeLabel),
    `<path d="M${left - 20} ${top - 15}V${bottom + 10}H${right + 20}" fill="none" stroke="#888"/>`,
    line(proportional, 'stroke="#888" stroke-dasharray="4"'),
    line(points, 'stroke="#1769aa" stroke-width="2"'),
    ...points.flatMap(([size, cost]) => [
      `<circle cx="${x(size)}" cy="${y(cost)}" r="3" fill="#1769aa"/>`,
      text(x(size), y(cost) - 9, cost),
      text(x(size), bottom + 25, size),
    ]),
  ];
}

/** Maps the least of the values to `from`, and the greatest to `to`. */
function axis(values: readonly number[], from: number, to: number): (value: number) => number {
  const [least, greatest] = [Math.min(...values), Math.max(...values)];
  return (value) => Math.round(from + ((to - from) * Math.log(value / least)) / Math.log(greatest / least));
}
