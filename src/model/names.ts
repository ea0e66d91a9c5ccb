/** Returns what is wrong with a name: nothing, if it is valid. */
export type NameRule = (name: string) => string[];

const LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
const NAME_PART = "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]";

function rule(maxLength: number, pattern: string, description: string): NameRule {
  const expression = new RegExp(`^(?:${pattern})$`);
  return (name) => {
    if (name.length > maxLength) return [`must be no more than ${maxLength} characters`];
    return expression.test(name) ? [] : [description];
  };
}

export const dnsLabel = rule(
  63,
  LABEL,
  "a lowercase RFC 1123 label must consist of lower case letters, digits and '-', with a letter or digit at each end",
);

export const dnsSubdomain = rule(
  253,
  `${LABEL}(\\.${LABEL})*`,
  "a lowercase RFC 1123 subdomain must consist of lower case letters, digits, '-' and '.', with a letter or digit at each end of each part",
);

export const dns1035Label = rule(
  63,
  "[a-z]([-a-z0-9]*[a-z0-9])?",
  "a DNS-1035 label must consist of lower case letters, digits and '-', start with a letter, and end with a letter or digit",
);

export const labelValue = rule(
  63,
  `(${NAME_PART})?`,
  "a valid label must be empty or consist of letters, digits, '-', '_' and '.', with a letter or digit at each end",
);

const namePart = rule(
  63,
  NAME_PART,
  "must consist of letters, digits, '-', '_' and '.', with a letter or digit at each end",
);

/** A name with an optional domain in front, as label keys, annotation keys and finalizers have. */
export const qualifiedKey: NameRule = (key) => {
  const [first = "", second, ...rest] = key.split("/");
  if (rest.length > 0) return ["a qualified name has at most one '/', between a DNS subdomain and the name"];
  const inPrefix = second === undefined ? [] : dnsSubdomain(first).map((problem) => `prefix part ${problem}`);
  return [...inPrefix, ...namePart(second ?? first).map((problem) => `name part ${problem}`)];
};

/** The loosest rule for an object's name: anything that can be one segment of a URL's path. */
export const pathSegment: NameRule = (name) => {
  if (name === "." || name === "..") return [`may not be '${name}'`];
  return ["/", "%"]
    .filter((character) => name.includes(character))
    .map((character) => `may not contain '${character}'`);
};

const keyCharacters = rule(
  253,
  "[-._a-zA-Z0-9]+",
  "a valid config key must consist of letters, digits, '-', '_' and '.'",
);

/** A key of a ConfigMap or a Secret, which may become a file's name. */
export const configKey: NameRule = (key) => {
  if (key === "." || key === "..") return [`must not be '${key}'`];
  return key.startsWith("..") ? ["must not start with '..'"] : keyCharacters(key);
};

/** An IANA service name, as container ports have. */
export const portName = rule(
  15,
  "(?=.*[a-z])[a-z0-9]+(-[a-z0-9]+)*",
  "must consist of lower case letters, digits and single hyphens between them, and contain a letter",
);

export function portNumber(port: number): string[] {
  return port >= 1 && port <= 65535 ? [] : ["must be between 1 and 65535, inclusive"];
}

/** The characters of generated names. With no vowels, they spell no words. */
export const NAME_ALPHABET = "bcdfghjklmnpqrstvwxz2456789";

export function randomSuffix(length: number = 5): string {
  return Array.from({ length }, () => NAME_ALPHABET.charAt(Math.floor(Math.random() * NAME_ALPHABET.length))).join("");
}
