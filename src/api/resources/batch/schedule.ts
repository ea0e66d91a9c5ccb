import { parseSchedule, ScheduleError } from "../../../model/schedule.ts";
import type { Rule } from "../rules.ts";

export const cronSchedule: Rule<string> = (schedule) => {
  if (schedule.includes("TZ")) return ["cannot use TZ or CRON_TZ in schedule, use timeZone field instead"];
  try {
    parseSchedule(schedule);
    return [];
  } catch (error) {
    if (error instanceof ScheduleError) return [error.message];
    throw error;
  }
};

export const timeZoneName: Rule<string> = (timeZone) => {
  const unknown = [`unknown time zone ${timeZone}; use a name from the IANA database, such as Europe/Paris`];
  // Intl also takes offsets, and names in lower case.
  if (!/^[A-Z][\w+-]*(\/[A-Z][\w+-]*)*$/.test(timeZone)) return unknown;
  try {
    Intl.DateTimeFormat("en", { timeZone });
    return [];
  } catch {
    return unknown;
  }
};
