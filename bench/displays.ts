// An extension that publishes both displays as each request leaves. The bar rounds, so its figure is worked out again.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { kindOf, readTurns } from "../dev/model/read-request.ts";
import type { Body } from "../dev/model/types.ts";
import { BranchFollower } from "../src/size/meter.ts";

export interface Displays {
	ours: number;
	isEstimate: boolean;
	footer: number | null;
}

export default function displays(pi: ExtensionAPI): void {
	let follower: BranchFollower | undefined;
	pi.on("before_provider_request", ({ payload }, ctx) => {
		if (kindOf(readTurns(payload as Body)) !== "agent") return;
		follower ??= new BranchFollower(ctx.sessionManager);
		const { tokens, estimated } = follower.sync().sizeNow(pi, ctx, 0);
		const shown: Displays = { ours: tokens, isEstimate: estimated, footer: ctx.getContextUsage()?.tokens ?? null };
		ctx.ui.setStatus("displays", JSON.stringify(shown));
	});
}
