/** What a process has read from the API, kept for a later one that starts while the API is away. */
export interface Copies {
  /**
   * Returns the function to call with each answer from the API. If none comes soon, and an earlier process has left a
   * copy, `recall` is given that. The copy goes when the signal aborts, unless that is because the process is stopping.
   */
  open<T extends object>(name: string, signal: AbortSignal, recall: (value: T) => void): Keep<T>;
}

/** `read` is called when the copy is written, which is once for a burst of changes. */
export type Keep<T> = (read: () => T) => void;
