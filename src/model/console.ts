// What the API, the console and the command line agree on about the web console.

/** On the API's port. */
export const CONSOLE_PATH = "/console";
export const CONSOLE_CLIENT = "console";
export const CONSOLE_CALLBACK = `${CONSOLE_PATH}/callback`;
/** `oc whoami --show-console` reads its key `consoleURL`. */
export const CONSOLE_PUBLIC = { namespace: "openshift-config-managed", name: "console-public" };

export function consoleUrlAt(apiUrl: string): string {
  return `${apiUrl}${CONSOLE_PATH}/`;
}

export function isConsolePath(path: string): boolean {
  return path === CONSOLE_PATH || path.startsWith(`${CONSOLE_PATH}/`);
}
