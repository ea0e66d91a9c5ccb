export function shellQuote(text: string): string {
  return /^[\w./:@=+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

/** A command line in which every inserted value is one word, whatever it holds. A list is several words. */
export function shell(parts: TemplateStringsArray, ...values: (string | number | readonly string[])[]): string {
  const words = values.map((value) => [value].flat().map(String).map(shellQuote).join(" "));
  return parts
    .reduce(
      (line, part, index) => line + (words[index - 1] || "") + (words[index - 1] === "" ? part.trimStart() : part),
    )
    .trim();
}
