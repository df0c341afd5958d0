import type { Api, Model } from "@earendil-works/pi-ai";
import type { Pinboard } from "../../carry/pins.ts";
import type { Revision } from "../../compaction/revision.ts";
import type { Configuration } from "../../compaction/snapshot.ts";
import type { Status } from "../../compaction/status.ts";
import type { Host } from "../../pi/host.ts";
import type { RawSettings } from "../../pi/settings.ts";
import type { Choices } from "../../settings/overrides.ts";

/** What the command may see of a session, and do to it. */
export interface Controls {
	host: Host;
	pinboard: Pinboard;
	readonly chosen: Choices;
	/** With `trial`, as it would be after that choice. */
	status(trial?: Choices): Status;
	/** The settings that this session would have with that model. */
	configurationFor(model: Model<Api>): Configuration;
	/** Repaints the bar. */
	show(): void;
	/** Sets these for the session. */
	choose(choices: Choices): Promise<void>;
	noteSaved(files: RawSettings): void;
	compactNow(instructions: string): Promise<void>;
	prepareRevision(): Promise<void>;
	/** Takes an edit or an undo. */
	revise(revision: Revision): Promise<void>;
}
