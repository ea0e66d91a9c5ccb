/**
 * Text that cannot steer a terminal, nor reorder what it shows. Lines and tabs stay. The escapes are JSON's, so JSON stays
 * valid: `JSON.stringify` itself escapes only the first 32 control codes.
 */
export function escapeControls(text: string): string {
  const escape = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replaceAll(/(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (code) => code.split("").map(escape).join(""));
}
