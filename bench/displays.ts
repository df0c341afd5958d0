// An extension that publishes both displays as each request leaves. The bar rounds, so its figure is worked out again.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { BranchFollower } from "../src/size/meter.ts";

export interface Displays {
	ours: number;
	isEstimate: boolean;
	footer: number | null;
}

export default function displays(pi: ExtensionAPI): void {
	let follower: BranchFollower | undefined;
	// Unlike the request hooks, this one does not run for summaries.
	pi.on("context_with_system", (_event, ctx) => {
		follower ??= new BranchFollower(ctx.sessionManager);
		const { tokens, estimated } = follower.sync().sizeNow(pi, ctx, 0);
		const shown: Displays = { ours: tokens, isEstimate: estimated, footer: ctx.getContextUsage()?.tokens ?? null };
		ctx.ui.setStatus("displays", JSON.stringify(shown));
	});
}
