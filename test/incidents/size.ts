// The incidents run at a small size, unless INCIDENT_SIZE=full, which `sudo npm run incidents` sets.
export const IS_FULL_SIZE = process.env.INCIDENT_SIZE === "full";

export const sized = <T>(small: T, full: T): T => (IS_FULL_SIZE ? full : small);

/** For a whole incident. It only ends one that would never finish. */
export const INCIDENT_TIMEOUT_MS = sized(600_000, 4 * 3600_000);
