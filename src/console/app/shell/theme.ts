// Light or dark: as the system is, until the user chooses.
import { Store } from "../store.ts";

const CHOICE = "underway.theme";
const system = matchMedia("(prefers-color-scheme: dark)");

export const isDark = new Store(false);

export function applyTheme(): void {
  const choice = localStorage.getItem(CHOICE);
  isDark.set(choice ? choice === "dark" : system.matches);
  document.documentElement.classList.toggle("pf-v6-theme-dark", isDark.value);
}

/** Choosing what the system has goes back to following it. */
export function toggleTheme(): void {
  if (isDark.value === system.matches) localStorage.setItem(CHOICE, isDark.value ? "light" : "dark");
  else localStorage.removeItem(CHOICE);
  applyTheme();
}

system.addEventListener("change", applyTheme);
