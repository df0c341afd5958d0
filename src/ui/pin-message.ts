import type { MessageRenderer } from "@earendil-works/pi-coding-agent";
import { Text } from "@earendil-works/pi-tui";
import type { PinChange } from "../carry/pins.ts";
import { printable } from "../text.ts";

/** Shows a pin as the user typed it, without the wording meant for the model. */
export const renderPin: MessageRenderer<PinChange> = ({ details }, _options, theme) => {
	if (typeof details?.text !== "string") return undefined;
	const label = details.action === "pin" ? theme.fg("accent", "Pinned:") : theme.fg("muted", "Unpinned:");
	return new Text(`${label} ${printable(details.text)}`, 1, 0);
};
