import type { Status } from "../../compaction/status.ts";
import type { Pinboard } from "../../memory/pinboard.ts";
import type { Host } from "../../pi/host.ts";
import type { Settings } from "../../settings/schema.ts";

/** What the command may see of a session, and do to it. */
export interface Controls {
	host: Host;
	pinboard: Pinboard;
	status(): Status;
	/** Repaints the bar. */
	show(): void;
	/** Sets these for the session. */
	choose(values: Partial<Settings>): Promise<void>;
	compactNow(instructions: string): Promise<void>;
}
