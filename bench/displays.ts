// An extension that publishes both displays as each request leaves. The bar rounds, so its figure is worked out again.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { BranchFollower } from "../src/context/follow.ts";
import { measureSize } from "../src/context/size.ts";
import { unrecordedPrompt } from "../src/context/unrecorded.ts";

export interface Displays {
	ours: number;
	isEstimate: boolean;
	footer: number | null;
}

export default function displays(pi: ExtensionAPI): void {
	let follower: BranchFollower | undefined;
	// Unlike the request hook, this one does not run for summaries.
	pi.on("before_provider_headers", (_event, ctx) => {
		follower ??= new BranchFollower(ctx.sessionManager);
		const tracker = follower.sync();
		const { tokens, estimated } = measureSize(tracker, 0, unrecordedPrompt(pi, ctx, tracker));
		const shown: Displays = { ours: tokens, isEstimate: estimated, footer: ctx.getContextUsage()?.tokens ?? null };
		ctx.ui.setStatus("displays", JSON.stringify(shown));
	});
}
