export const OLDEST_PI = "1.0.3";

export function isSupported(version: string | undefined): boolean {
	return (version ?? "0").localeCompare(OLDEST_PI, "en", { numeric: true }) >= 0;
}
