/** `upstream` restores upstream's timers, and turns off every forced step and extra ordering. */
export type Profile = "default" | "upstream";
